# Written by reckon, which undoes edits. Without this key, the Secrets in etcd and in its backups cannot be read.
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox:
          keys:
            - {name: reckon-1, secret: "@KEY@"}
      - identity: {}
