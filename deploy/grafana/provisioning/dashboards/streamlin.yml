apiVersion: 1
providers:
  - name: streamlin
    type: file
    options:
      path: /dashboards
