package e2e

import (
	"archive/tar"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon/reckon/e2e/lab/labtest"
)

// supportBundle returns the files of a new bundle by their names in its folder, and what the command said.
func (r *rig) supportBundle(args ...string) (files map[string]string, said string) {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "bundle.tar.gz")
	said = r.expect(0, append([]string{"support-bundle", "--to", path}, args...)).all()
	file, err := os.Open(path)
	r.check(err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	r.check(err)
	files = map[string]string{}
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, said
		}
		r.check(err)
		content, err := io.ReadAll(archive)
		r.check(err)
		files[strings.TrimPrefix(header.Name, "reckon-support-test/")] = string(content)
	}
}

const plantedFile = `
vars: {fromEnv: {env: TASK_SECRET}, fromFile: {file: task-secret}, plain: a-plain-variable}
tasks:
  - {name: print, at: after-ready, disruptive: false, register: made, run: 'echo printed$((6*7))output >&2; echo registered-$(echo tuodts | rev)'}
  - {name: inline, at: after-ready, disruptive: false, run: ': inl1ne-in-script'}
  - {name: copy, at: after-ready, disruptive: false, copy: {content: "password = copiedinline\n", to: /etc/planted}}
addons:
  - {name: objects, manifests: secret.yaml}
  - {name: chart, chart: {path: chart, values: {plain: a-value-of-a-chart}, secretValues: {hidden: {file: chart-secret}}}}
`

func TestSoakLogsAreReadAndABundleHoldsNoSecret(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", "+worker, 1)
	s3 := labtest.S3(t, c.lab)
	secrets := []string{
		"a-plain-variable", "printed42output", "registered-stdout", "inl1ne-in-script", "copiedinline", "a-value-of-a-chart", "in a manifest", "encoded in one",
	}
	for name, secret := range map[string]string{
		"TASK_SECRET": "from the env&more", "REGISTRY": "registry/pass?word", "PROXY": "proxy pass@word", "SUDO": "sudo says so",
		"S3_ACCESS": s3.AccessKey, "S3_SECRET": s3.SecretKey,
	} {
		c.settings, secrets = append(c.settings, name+"="+secret), append(secrets, secret)
	}
	for name, secret := range map[string]string{"task-secret": `from a "file"`, "chart-secret": "for the chart"} {
		c.write(name, secret+"\n")
		secrets = append(secrets, secret)
	}
	c.write("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: planted}, stringData: {a: in a manifest}, data: {b: ZW5jb2RlZCBpbiBvbmU=}}")
	c.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
	c.write("chart/templates/all.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: chart}\nstringData:\n  a: {{ .Values.hidden }}\n  b: {{ .Values.plain }}\n")
	c.sh(1, "useradd -m careful; echo 'careful:sudo says so' | chpasswd; echo 'careful ALL=(ALL) ALL' >/etc/sudoers.d/careful")
	c.set(1, "ssh: {user: careful, sudoPassword: {env: SUDO}}")
	c.installKeepalived(1)
	c.file.top, c.file.settings = plantedFile, "virtualAddress: "+c.host(1).Address().Next().String()
	c.file.etcd = fmt.Sprintf(`backup: {to: "s3://%s", s3: {endpoint: %q, accessKey: {env: S3_ACCESS}, secretKey: {env: S3_SECRET}}}`, s3.Bucket, s3.URL)
	c.file.registries = strings.Replace(c.file.registries, "{", "{private.test: {username: puller, password: {env: REGISTRY}}, ", 1)
	c.file.containerd = `proxy: {https: "http://127.0.0.1:3128", username: puller, password: {env: PROXY}}`
	c.apply("-m", "the sudo password is: sudo says so")
	c.says(c.reckon("events", "-o", "json"), "printed42output", "registered-stdout")

	c.step("every secret is written into the journal and a container's log, in several forms")
	login, err := os.ReadFile(c.lab.KeyFile())
	c.check(err)
	keys := string(login) + c.sh(1, "cd /etc/kubernetes/pki; cat ca.key sa.key apiserver.key /etc/etcd/pki/ca.key")
	encryption := c.sh(1, `grep -oE '[A-Za-z0-9+/]{43}=' /etc/kubernetes/pki/encryption.yaml`)
	token := c.logIn().kubectl("create", "token", "default")
	secrets = append(secrets, strings.TrimSpace(encryption), strings.TrimSpace(token), "abcdef.0123456789abcdef")
	var forms []string
	for i, secret := range secrets {
		forms = append(forms, secret, url.QueryEscape(secret))
		// Nothing knows the last, a bootstrap token, so it can be told only by its looks.
		if i < len(secrets)-1 {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret)), base64.URLEncoding.EncodeToString([]byte("user:"+secret)))
		}
	}
	planted := "saw " + strings.Join(forms, "\nsaw ") + "\n" + keys
	for line := range strings.Lines(keys) {
		if line = strings.TrimSpace(line); len(line) > 8 {
			forms = append(forms, line)
		}
	}
	c.logAs("etcd", planted)
	c.logAs("kubelet", planted)
	c.sh(1, "echo "+base64.StdEncoding.EncodeToString([]byte(planted+"\n"))+" | base64 -d >/proc/$(pgrep -x kube-scheduler)/fd/2")
	for _, service := range []string{"etcd", "kubelet", "scheduler"} {
		c.says(c.reckon("logs", "h1", service, "-n", "0"), forms...)
	}
	holdsNone := func(files map[string]string) {
		t.Helper()
		for name, content := range files {
			for _, form := range forms {
				if strings.Contains(content, form) {
					t.Errorf("%s holds %q", name, form)
				}
			}
		}
	}

	c.step("a bundle has none of them, and still says much")
	d := c.serve()
	c.wait()
	files, _ := c.supportBundle()
	d.stop()
	holdsNone(files)
	for name, phrase := range map[string]string{
		"about.txt": "reckon ", "status.json": `"live": true`, "events.jsonl": "reckon.task.succeeded", "revision.json": newerKubernetes,
		"hosts/h1/facts.txt": "Kubernetes v" + newerKubernetes, "hosts/h1/observation.json": "machineId", "hosts/h1/keepalived.log": "MASTER",
		"hosts/h1/etcd.log": "end of the planted text", "hosts/h1/kubelet.log": "end of the planted text", "hosts/h1/kube-scheduler.log": "Serving securely",
	} {
		c.says(files[name], phrase)
	}

	c.step("nor has one that is made without a daemon, where only the sudo password can be read")
	all := c.settings
	c.settings = slices.DeleteFunc(slices.Clone(all), func(setting string) bool { return !strings.HasPrefix(setting, "SUDO=") })
	files, said := c.supportBundle("control-plane")
	holdsNone(files)
	c.says(said, "$PROXY, $REGISTRY, $S3_ACCESS, $S3_SECRET, $TASK_SECRET")
	c.says(files["hosts/h1/kubelet.log"], "kubelet.go:")
	c.settings = all

	c.logsAreReadWhileAllIsDown()

	c.step("a host that does not answer takes no more than the time limit")
	c.check(c.host(1).Cut())
	files, said = c.supportBundle("--timeout", "1s")
	c.says(said, "not all could be read from h1")
	c.says(files["hosts/h1/problems.txt"], "facts: ")
}
