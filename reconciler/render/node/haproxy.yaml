# Written by reckon, which undoes edits. This node reaches the API through it.
apiVersion: v1
kind: Pod
metadata:
  name: haproxy
  namespace: kube-system
  labels: {component: haproxy, tier: node}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000
  terminationGracePeriodSeconds: 2
  securityContext:
    runAsUser: 65534
    runAsGroup: 65534
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: haproxy
      image: "@IMAGE@"
      command: [haproxy, -W, -db, -f, /etc/reckon-node/haproxy/haproxy.cfg]
      env:
        - {name: RECKON_STAMP, value: "@STAMP@"}
      resources:
        requests: {cpu: 25m, memory: 32Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: settings, mountPath: /etc/reckon-node/haproxy, readOnly: true}
  volumes:
    - name: settings
      hostPath: {path: /etc/reckon-node/haproxy}
