# dist.sh runs nfpm in a copy of this folder, with the files of lay-out.sh under usr/.
# No package owns /var/lib/reckon, so none can take the log or the key away with it.
name: reckon
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
arch: ${PACKAGE_ARCH}
section: admin
maintainer: Reckon maintainers <maintainers@users.noreply.reckon.example>
homepage: https://github.com/reckon/reckon
license: Apache-2.0
description: |-
  Builds and keeps etcd and Kubernetes clusters over SSH
  reckon compares one file with its log of what it has done and seen, and acts
  until the hosts match. It repairs drift, renews certificates, takes and tests
  backups, and turns each edit of the file into steps that keep the cluster serving.
recommends: [ca-certificates]
rpm:
  buildhost: localhost

contents:
  - {src: usr/bin/reckon, dst: /usr/bin/reckon}
  - {src: usr/lib/systemd/system/reckon.service, dst: /usr/lib/systemd/system/reckon.service}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/bash-completion/completions/reckon, dst: /usr/share/bash-completion/completions/reckon}
  - {src: usr/share/fish/vendor_completions.d/reckon.fish, dst: /usr/share/fish/vendor_completions.d/reckon.fish}
  - {src: usr/share/zsh/site-functions/_reckon, dst: /usr/share/zsh/vendor-completions/_reckon, packager: deb}
  - {src: usr/share/zsh/site-functions/_reckon, dst: /usr/share/zsh/site-functions/_reckon, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/reckon/copyright, packager: deb}
  - {src: LICENSE, dst: /usr/share/licenses/reckon/LICENSE, type: license, packager: rpm}
  - {dst: /usr/share/licenses/reckon, type: dir, packager: rpm}
  - {dst: /etc/reckon, type: dir, file_info: {mode: 0700}}
  - {dst: /etc/reckon/clusters, type: dir, file_info: {mode: 0700}}
  - {src: settings.yaml, dst: /etc/reckon/settings.yaml, type: config|noreplace, file_info: {mode: 0600}}
  - {src: environment, dst: /etc/reckon/environment, type: config|noreplace, file_info: {mode: 0600}}

overrides:
  deb:
    scripts: {postinstall: deb/postinst.sh, preremove: deb/prerm.sh, postremove: deb/postrm.sh}
  rpm:
    scripts: {postinstall: rpm/post.sh, preremove: rpm/preun.sh, postremove: rpm/postun.sh}
