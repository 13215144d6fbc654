package config

import (
	"reflect"
	"slices"
)

// meansExternalEtcd reports whether the file has etcd.external, or a misspelt or misplaced try at it.
func (c checker) meansExternalEtcd() bool {
	return c.written("etcd.external") || !c.usable("etcd.external.endpoints")
}

func (c checker) externalEtcd(external *ExternalEtcd) *ExternalEtcd {
	const caFile, certFile, keyFile = "etcd.external.caFile", "etcd.external.certFile", "etcd.external.keyFile"
	for _, key := range keysOf(reflect.TypeFor[etcdSection]()) {
		if path := child("etcd", key); key != "external" && c.written(path) {
			c.keyErrorf(path, "%s is for an etcd that reckon builds, and it only watches etcd.external; remove one of them", path)
		}
	}
	if external == nil {
		external = &ExternalEtcd{}
	}
	if external.CertFile != "" || external.KeyFile != "" {
		c.require(certFile, external.CertFile != "", "certFile: etcd-client.crt")
		c.require(keyFile, external.KeyFile != "", "keyFile: etcd-client.key")
		// kubeadm takes a client certificate only together with a CA.
		c.require(caFile, external.CAFile != "", "caFile: etcd-ca.crt")
	}
	return &ExternalEtcd{
		Endpoints: c.etcdEndpoints(external.Endpoints, external.CAFile != "" || external.CertFile != ""),
		CAFile:    c.certificateFile(caFile, external.CAFile),
		CertFile:  c.certificateFile(certFile, external.CertFile),
		KeyFile:   c.localPath(keyFile, external.KeyFile),
	}
}

func (c checker) etcdEndpoints(written []string, hasCertificates bool) (endpoints []string) {
	const listPath, example = "etcd.external.endpoints", "https://192.0.2.11:2379"
	c.require(listPath, len(written) > 0, `endpoints: ["`+example+`"]`)
	for i, text := range written {
		path := element(listPath, i)
		s, err := parseServer(text, example)
		switch {
		case !c.check(path, err):
		case s.path != "":
			c.errorf(path, "%s cannot have a path; remove %s", path, s.path)
		case s.scheme == "http" && hasCertificates:
			c.errorf(path, "%s is plain HTTP, which kubeadm refuses together with certificates; write https://, or remove the files", path)
		case s.scheme == "http":
			c.warnf(path, "%s is plain HTTP, so anyone on the network can read and change the cluster's data; use https://", path)
		}
		endpoints = append(endpoints, s.url("2379"))
	}
	slices.Sort(endpoints)
	return slices.Compact(endpoints)
}
