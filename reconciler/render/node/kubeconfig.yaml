# Written by reckon. It names its certificate's files, so that a renewal needs no restart.
apiVersion: v1
kind: Config
current-context: default
contexts:
  - {name: default, context: {cluster: default, user: default}}
clusters:
  - {name: default, cluster: {server: "@SERVER@", certificate-authority: /etc/kubernetes/pki/ca.crt}}
users:
  - {name: default, user: {client-certificate: "@CERTIFICATE@", client-key: "@KEY@"}}
