name: simulated
# Faults may hold a step up for hours, which is no reason for it to fail.
defaults: {retries: 1, retry_delay: 20s, timeout: 1d}
keep_runs: 35d
connections:
  airflow: {type: airflow, url: "http://127.0.0.1:1"}
  shop: {type: postgres, host: 127.0.0.1, database: shop, user: reader}
  partner: {type: sftp, host: 127.0.0.1, user: acme, password: {secret: partner}, host_key: ssh-ed25519 AAAAC3Nz}
