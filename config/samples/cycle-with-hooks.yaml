# A hook at each point. The PodTemplates smoke-test and open-ticket are yours to install.
apiVersion: nodeops.dev/v1alpha1
kind: NodeOperation
metadata:
  name: replace-ci-runner-1
spec:
  type: Cycle
  node: ci-runner-1
  hooks:
  - name: no-critical-alerts
    at: BeforeStart
    prometheus: {query: 'ALERTS{alertstate="firing",severity="critical"}'}
  - name: smoke-test
    at: BeforeService
    job: {template: smoke-test}
  - name: new-node-is-quiet
    at: AfterService
    prometheus: {query: 'ALERTS{alertstate="firing",node="$NODE"}'}
  - name: stop-taking-builds
    at: BeforeDrain
    http: {port: 8080, path: /quiesce, method: POST, acceptedCodes: [200, 202]}
  - name: builds-finished
    at: BeforeDrain
    http: {port: 8080, path: /status, bodyPattern: '"running":\s*0\b'}
  - name: sign-off
    at: BeforeTerminate
    approval: {}
  - name: open-ticket
    at: OnRollback
    job: {template: open-ticket}
