package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// shop has one of each thing that a recovery treats in its own way.
const shop = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: sales}}}
- {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: shop}, stringData: {index.html: the password}}
- {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080, nodePort: 30080}]}}
- {apiVersion: example.com/v1, kind: Database, metadata: {name: orders, namespace: shop}, spec: {size: 3}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}, imagePullSecrets: [{name: login}]}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk}
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Retain, hostPath: {path: /srv/disk}}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: migrate, namespace: shop}
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "lab/workload:1", command: [sh, -c, ":"]}]}}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: later, namespace: shop}
  spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: main, image: "lab/workload:1"}]}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    replicas: 1
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        terminationGracePeriodSeconds: 0
        volumes: [{name: login, secret: {secretName: login}}, {name: data, persistentVolumeClaim: {claimName: data}}]
        containers:
        - {name: main, image: "lab/workload:1", command: [httpd, -f, -p, "8080", -h, /login], volumeMounts: [{name: login, mountPath: /login}, {name: data, mountPath: /data}]}
`

const databaseKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestSoakDeletedNamespaceIsRecoveredAndServesAgain(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", "+worker, 1)
	d := c.apply().serve()
	c.logIn().create(databaseKind)
	c.eventually("the shop to be applied", func() bool { return c.tryKubectl(shop, "apply", "--server-side", "-f", "-").status == 0 })
	c.create("apiVersion: v1\nkind: Secret\nstringData: {password: made by the operator}\nmetadata: {name: orders, namespace: shop, ownerReferences: " +
		"[{apiVersion: example.com/v1, kind: Database, name: orders, controller: true, uid: " + c.field("-n shop database/orders", "{.metadata.uid}") + "}]}")
	c.startPod("client", "h1")
	c.fetches("client", "http://web.shop", "the password")
	c.awaitKubectl("condition met", "wait", "-n", "shop", "job/migrate", "--for=condition=Complete", "--timeout=20s")
	c.kubectl("exec", "-n", "shop", "deploy/web", "--", "sh", "-c", "echo kept >/data/file")
	address := c.field("-n shop service/web", "{.spec.clusterIP}")

	c.step("the namespace is deleted, the key for Secrets is replaced, and work goes on elsewhere")
	c.kubectl("delete", "namespace", "shop")
	c.reckon("rotate-key", "secrets")
	c.kubectl("create", "configmap", "later")
	c.kubectl("create", "service", "nodeport", "squatter", "--tcp", "80", "--node-port", "30080")
	c.awaitRecorded()
	found := c.changes("namespace/shop")
	if len(found) != 3 || found[0].Change != "deleted" || found[1].Change != "deletion-began" || c.changes("secret", "login", "-n", "shop")[0].Change != "deleted" {
		t.Fatalf("the changes are %v", found)
	}
	t.Log(c.reckon("backup", "changes", "-n", "shop"))
	c.expect(2, []string{"backup", "changes", "deploy/web"}, "but in shop")
	c.expect(2, []string{"backup", "changes", "deploymnt/web", "-n", "shop"}, "no kind of Kubernetes")
	recoverAt := func(revision int64, more ...string) []string {
		return append([]string{"recover", "--namespace", "shop", "--at", fmt.Sprint("etcd:", revision)}, more...)
	}
	moment := found[1].EtcdRevision - 1
	c.expect(1, recoverAt(moment+1, "--yes"), "already being deleted")
	c.expect(1, []string{"recover", "--prefix", "/registry/secrets/", "--at", "latest"}, "through its API")
	t.Log(c.expect(0, recoverAt(moment, "--dry-run"), "Deployment/web", "Database/orders", "would run again: Job/migrate", "not in etcd").all())
	if c.tryKubectl("", "get", "namespace", "shop").status == 0 {
		t.Fatal("the dry run has made the namespace")
	}

	c.step("the daemon is killed in the middle of the recovery")
	d.stop()
	c.crashDuring(crashPoint{1, "recover", 250 * time.Millisecond}, recoverAt(moment, "--yes")...)
	t.Log(c.reckon("events", "--type", "cluster.recovered", "-o", "json"))
	c.fetches("client", "http://web.shop", "the password")
	for _, check := range [][3]string{
		{"namespace/shop", "{.metadata.labels.team}", "sales"},
		{"configmap/later", "{.metadata.name}", "later"},
		{"-n shop service/web", "{.spec.clusterIP}", address},
		{"-n shop database/orders", "{.spec.size}", "3"},
		{"-n shop secret/orders", "{.metadata.ownerReferences[0].uid}", c.field("-n shop database/orders", "{.metadata.uid}")},
		{"-n shop serviceaccount/default", "{.imagePullSecrets[0].name}", "login"},
		{"-n shop pvc/data", "{.status.phase} {.spec.volumeName}", "Bound disk"},
		{"-n shop jobs", "{.items[*].metadata.name}", "later"},
	} {
		if got := c.field(check[0], check[1]); got != check[2] {
			t.Errorf("%s has %s = %q, want %q", check[0], check[1], got, check[2])
		}
	}
	c.says(c.kubectl("exec", "-n", "shop", "deploy/web", "--", "cat", "/data/file"), "kept")

	c.step("a server-side apply goes on from there, and a second recovery overwrites only if it is asked to")
	c.kubectl("delete", "service", "squatter")
	c.feedKubectl(strings.NewReplacer("size: 3", "size: 5", "replicas: 1", "replicas: 0").Replace(strings.ReplaceAll(shop, ", nodePort: 30080", "")), "apply", "--server-side", "-f", "-")
	c.expect(0, recoverAt(moment, "--yes"), "0 created, 0 overwritten")
	c.says(c.field("-n shop database/orders", "{.spec.size}"), "5")
	t.Log(c.expect(0, recoverAt(moment, "--yes", "--overwrite"), "0 failed").all())
	c.says(c.field("-n shop database/orders", "{.spec.size}"), "3")
	c.fetches("client", "http://web.shop", "the password")

	c.step("without its definition, a custom resource fails alone, and what it owned stays")
	c.kubectl("delete", "-n", "shop", "secret/orders")
	c.kubectl("delete", "crd", "databases.example.com")
	c.expect(1, recoverAt(moment, "--yes"), "1 failed", "install its CustomResourceDefinition")
	c.create(databaseKind)
	c.awaitKubectl("condition met", "wait", "crd/databases.example.com", "--for=condition=Established")
	c.reckon(recoverAt(moment, "--yes")...)
	c.says(c.field("-n shop secret/orders", "{.metadata.ownerReferences[0].uid}"), c.field("-n shop database/orders", "{.metadata.uid}"))

	c.step("the whole cluster goes back to that moment")
	c.reckon("restore", "--at", fmt.Sprint("etcd:", moment), "--yes")
	c.fetches("client", "http://web.shop", "the password")
	if c.tryKubectl("", "get", "configmap", "later").status == 0 {
		t.Fatal("a later write is still there")
	}
}
