name: clicks
