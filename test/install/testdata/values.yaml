image: {repository: example.com/nodeops, tag: "v1@sha256:00", pullPolicy: Always, pullSecrets: [{name: registry}]}
replicas: 3
env: [{name: AWS_REGION, value: eu-west-1}]
volumes: [{name: token, secret: {secretName: token}}]
volumeMounts: [{name: token, mountPath: /token}]
serviceAccount: {annotations: {role: nodes}}
podLabels: {team: platform, app.kubernetes.io/name: not-selected}
podAnnotations: {note: "a: b"}
resources: {limits: {memory: 1Gi}}
priorityClassName: system-cluster-critical
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity: {nodeAffinity: {}}
crds: {install: false}
serviceMonitor: {enabled: true, labels: {release: scrape}}
prometheusRule: {enabled: true, labels: {release: rules}}
