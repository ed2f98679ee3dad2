description: A source that is down alerts the team, by mail and in Slack.
given:
  steps:
    pensions.pull: {error: the service answered 503}
when:
  - run: pensions
then:
  runs: [{state: failed}]
  sent:
    email: [{to: oncall@example.com, body: {contains: the service answered 503}}]
    slack: [{text: {contains: pensions}}]
