package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// createCA seals a new CA under a name of this action's own, so that one left
// by an action that never reached the log is neither used nor in the way.
func (j job) createCA(ctx context.Context) (*fsm.Authority, error) {
	ca, err := pki.NewAuthority("etcd CA of "+j.Claim.Cluster, time.Now())
	if err != nil {
		return nil, err
	}
	authority := &fsm.Authority{
		Key:      fmt.Sprintf("etcd-ca-%d", j.Claim.Fence),
		Files:    fsm.Digests{fsm.PartCA: fsm.DigestOf(ca.CertificatePEM()), fsm.PartCAKey: fsm.DigestOf(ca.KeyPEM())},
		NotAfter: ca.NotAfter(),
	}
	return authority, j.keys.PutKey(ctx, authority.Key, ca.Marshal())
}

func fileAt(place render.Place) host.File {
	return host.File{Path: place.Path, Mode: place.Mode, Group: place.Group}
}

// certificates returns the CA and fresh leaves for the subject. The CA's key
// goes with them, so that the cluster can outlive the loss of its log.
func (j job) certificates(ctx context.Context) ([]host.File, error) {
	// Our own clock may have jumped since the last look, and be why they seem due.
	if time.Until(j.hostNow(j.Host)).Abs() > clockTolerance {
		return nil, errors.New("its clock and this machine's differ too much for a certificate to hold")
	}
	ca, err := j.authority(ctx, j.Authority)
	if err != nil {
		return nil, err
	}
	files := []host.File{
		fileAt(render.PlaceOf(fsm.PartCA)).WithContent(ca.CertificatePEM()),
		fileAt(render.PlaceOf(fsm.PartCAKey)).WithContent(ca.KeyPEM()),
	}
	for _, leaf := range fsm.Leaves {
		// All are client certificates too: peers dial each other, and etcd's JSON gateway dials etcd.
		request := pki.Request{
			CommonName: j.Host.Name, Names: render.Names(j.Spec.Etcd, j.Host, leaf), Server: true, Client: true,
			Now: time.Now(), Validity: j.Spec.Certificates.Validity.Duration,
		}
		if leaf == fsm.PartClientCert {
			request.CommonName, request.Server = AdminName, false
		}
		pair, err := ca.Issue(request)
		if err != nil {
			return nil, err
		}
		files = append(files,
			fileAt(render.KeyOf(leaf)).WithContent(pair.KeyPEM),
			fileAt(render.PlaceOf(leaf)).WithContent(slices.Concat(keyNote(fsm.DigestOf(pair.KeyPEM)), pair.CertificatePEM)))
	}
	return files, nil
}

func (j job) download(ctx context.Context) (map[string]artifact.File, error) {
	files, err := j.artifacts.Fetch(ctx, etcd.Release(j.Release.Version, j.Release.Arch), j.Spec.Artifacts.Mirror, j.Progress)
	if _, ok := errors.AsType[*artifact.ChecksumError](err); ok {
		return nil, &reconciler.Fault{Err: err, Fix: "replace the download with upstream's own"}
	}
	return files, err
}

func (j job) fetch(ctx context.Context) (fsm.Digests, error) {
	files, err := j.download(ctx)
	if err != nil {
		return nil, err
	}
	programs := fsm.Digests{}
	for _, part := range fsm.Programs {
		programs[part] = fsm.Digest(files[string(part)].SHA256)
	}
	return programs, nil
}

// parts returns the files that the action delivers to the subject.
func (j job) parts(ctx context.Context) ([]host.File, error) {
	texts := render.Files(j.Spec.Etcd, j.Host)
	var programs map[string]artifact.File
	var files []host.File
	for _, part := range j.Parts {
		file := fileAt(render.PlaceOf(part))
		if text, ok := texts[part]; ok {
			files = append(files, file.WithContent(text))
			continue
		}
		if programs == nil {
			var err error
			if programs, err = j.download(ctx); err != nil {
				return nil, err
			}
		}
		program := programs[string(part)]
		if fsm.Digest(program.SHA256) != j.Programs[part] {
			return nil, &reconciler.Fault{
				Err: fmt.Errorf("%s %s is not the program that was first downloaded under that version", part, j.Release.Version),
				Fix: "put the original release back in the mirror, and delete the downloads folder in the state folder",
			}
		}
		files = append(files, file.WithSource(program.Path, program.Size, program.SHA256))
	}
	return files, nil
}
