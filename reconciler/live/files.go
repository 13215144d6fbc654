package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (j job) createCA(ctx context.Context) error {
	ca, err := pki.NewAuthority("etcd CA of "+j.Claim.Cluster, time.Now())
	if err == nil {
		j.yield.Authority, err = j.sealCA(ctx, ca)
	}
	return err
}

func (j job) sealCA(ctx context.Context, ca *pki.Authority) (*fsm.Authority, error) {
	authority := &fsm.Authority{
		Key:      j.keyName("etcd-ca"),
		Files:    fsm.Digests{fsm.FileCA: fsm.DigestOf(ca.TrustedPEM()), fsm.FileCAKey: fsm.DigestOf(ca.KeyPEM())},
		Issuers:  fsm.Digests{fsm.FileCA: fsm.DigestOf(ca.CertificatePEM())},
		NotAfter: ca.NotAfter(),
	}
	return authority, j.store.PutKey(ctx, authority.Key, ca.Marshal())
}

// keyName returns one of this action's own, so that a key left by an action
// that never reached the log, or its copy, is neither used nor in the way.
func (j job) keyName(kind string) string {
	return fmt.Sprintf("%s-%s-%d", kind, j.Claim.Log, j.Claim.Fence)
}

func fileAt(place render.Place) host.File {
	return host.File{Path: place.Path, Mode: place.Mode, Group: place.Group}
}

// certify delivers the CA and fresh leaves to the subject. The CA's key
// goes with them, so that the cluster can outlive the loss of its log.
func (j job) certify(ctx context.Context) error {
	if err := j.checkClock(); err != nil {
		return err
	}
	ca, err := j.authority(ctx, j.Authority)
	if err != nil {
		return err
	}
	files := []host.File{
		fileAt(render.PlaceOf(fsm.FileCA)).WithContent(ca.TrustedPEM()),
		fileAt(render.PlaceOf(fsm.FileCAKey)).WithContent(ca.KeyPEM()),
	}
	for _, leaf := range fsm.Leaves {
		// All are client certificates too: peers dial each other, and etcd's JSON gateway dials etcd.
		request := pki.Request{
			CommonName: j.Host.Name, Names: render.Names(j.Spec.Etcd, j.Host, leaf), Server: true, Client: true,
			Now: time.Now(), Validity: j.Spec.Certificates.Validity.Duration,
		}
		if leaf == fsm.FileClientCert {
			request.CommonName, request.Server = AdminName, false
		}
		pair, err := ca.Issue(request)
		if err != nil {
			return err
		}
		files = append(files, leafFiles(render.PlaceOf(leaf), render.KeyOf(leaf), pair.CertificatePEM, pair.KeyPEM)...)
	}
	return j.run(ctx, j.layout.Certify(files))
}

func leafFiles(certificatePlace, keyPlace render.Place, certificate, key []byte) []host.File {
	return []host.File{fileAt(keyPlace).WithContent(key), fileAt(certificatePlace).WithContent(slices.Concat(keyNote(fsm.DigestOf(key)), certificate))}
}

// checkClock comes before an issue. Our own clock may have jumped since the last observation, and be why certificates seem due.
func (j job) checkClock() error {
	if time.Until(j.hostNow(j.Host)).Abs() > clockTolerance {
		return errors.New("its clock and this machine's differ too much for a certificate to hold")
	}
	return nil
}

// memberFiles returns the files that the action delivers to the subject's member.
func (j job) memberFiles(ctx context.Context) ([]host.File, error) {
	texts := render.Files(j.Spec.Etcd, j.Host)
	var files []host.File
	for _, managed := range j.Files {
		file := fileAt(render.PlaceOf(managed))
		if text, ok := texts[managed]; ok {
			files = append(files, file.WithContent(text))
			continue
		}
		file, err := j.program(ctx, file, managed, j.Release, j.Programs[managed])
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}
