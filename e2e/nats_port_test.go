package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/events"
)

func embeddedNATSListensBeyondLoopbackOnlyWithTLS(r *rig) {
	const address = "10.77.0.1" // This machine's, on the lab's network.
	r.members(1)
	args := []string{"--nats-listen", address + ":4222"}
	r.expect(2, append([]string{"serve"}, args...), "needs TLS")

	dir := r.t.TempDir()
	certFile, keyFile := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	renew := func() (caFile string) {
		ca, err := pki.NewAuthority("test", time.Now())
		r.check(err)
		pair, err := ca.Issue(pki.Request{CommonName: "daemon", Names: []string{address}, Server: true, Now: time.Now(), Validity: time.Hour})
		r.check(err)
		caFile = filepath.Join(r.t.TempDir(), "ca.crt")
		for path, content := range map[string][]byte{certFile: pair.CertificatePEM, keyFile: pair.KeyPEM, caFile: ca.CertificatePEM()} {
			r.check(os.WriteFile(path, content, 0o600))
		}
		return caFile
	}
	oldCA := renew()
	r.save().serve(append(args, "--tls-cert-file", certFile, "--tls-key-file", keyFile)...)
	r.eventually("the file to be taken", func() bool { return r.try("env").status == 0 })
	env := r.env()
	r.says(env["NATS_URL"], "tls://"+address)
	readFirstEvent := func(caFile string) error {
		conn, err := nats.Connect(env["NATS_URL"], nats.SetCustomDialer(labDialer{r.lab}), nats.RootCAs(caFile),
			nats.UserInfo(env["NATS_USER"], env["NATS_PASSWORD"]), nats.Timeout(patience))
		if err != nil {
			return err
		}
		defer conn.Close()
		ctx, cancel := context.WithTimeout(r.t.Context(), patience)
		defer cancel()
		return events.Subscribe(ctx, conn, "test", func(events.Event) error { return errors.New("an event has come") })
	}
	r.says(readFirstEvent(oldCA).Error(), "an event has come")

	r.step("a renewed certificate is shown at once, and commands still get in")
	r.says(readFirstEvent(renew()).Error(), "an event has come")
	r.says(readFirstEvent(oldCA).Error(), "unknown authority")
	r.reckon("pause")
	r.reckon("resume")
}
