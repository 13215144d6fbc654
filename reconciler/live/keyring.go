package live

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// Keyring is the keys of Kubernetes, unsealed.
type Keyring struct {
	material       render.KeyMaterial
	CA, frontProxy *pki.Authority
}

// LoadKeyring unseals the keys of Kubernetes.
func LoadKeyring(ctx context.Context, keys Keys, sealed *fsm.Authority) (*Keyring, error) {
	if sealed == nil {
		return nil, errors.New("the cluster has no keys for Kubernetes yet; apply a file with a kubernetes section first")
	}
	text, err := keys.Key(ctx, sealed.Key)
	if err != nil {
		return nil, fmt.Errorf("unseal the keys of Kubernetes: %w", err)
	}
	k := new(Keyring)
	if err := json.Unmarshal(text, &k.material); err != nil {
		return nil, errors.New("the sealed keys of Kubernetes are not in their format")
	}
	if k.CA, err = pki.ParseAuthority(slices.Concat(k.material.CA, k.material.CAKey)); err != nil {
		return nil, err
	}
	k.frontProxy, err = pki.ParseAuthority(slices.Concat(k.material.FrontProxyCA, k.material.FrontProxyCAKey))
	return k, err
}

// Trusted returns the certificates that a client of the API is to trust.
func (k *Keyring) Trusted() []byte { return k.material.CA }

func (w *World) keyring(ctx context.Context, sealed *fsm.Authority) (*Keyring, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if sealed != nil && w.keyrings[sealed.Key] != nil {
		return w.keyrings[sealed.Key], nil
	}
	keyring, err := LoadKeyring(ctx, w.keys, sealed)
	if err == nil {
		w.keyrings[sealed.Key] = keyring
	}
	return keyring, err
}

// createKeys makes what kubeadm would make on a first control plane, so that none is the first.
func (j job) createKeys(ctx context.Context) (*fsm.Authority, error) {
	ca, err := pki.NewAuthority("Kubernetes CA of "+j.Claim.Cluster, time.Now())
	if err != nil {
		return nil, err
	}
	frontProxy, err := pki.NewAuthority("front proxy CA of "+j.Claim.Cluster, time.Now())
	if err != nil {
		return nil, err
	}
	secret := make([]byte, 32)
	rand.Read(secret)
	material := render.KeyMaterial{
		CA: ca.CertificatePEM(), CAKey: ca.KeyPEM(), FrontProxyCA: frontProxy.CertificatePEM(), FrontProxyCAKey: frontProxy.KeyPEM(),
		Encryption: render.EncryptionSettings(secret),
	}
	if material.ServiceAccountKey, material.ServiceAccountPublic, err = pki.NewSigningKey(); err != nil {
		return nil, err
	}
	sealed := &fsm.Authority{
		Key: fmt.Sprintf("kubernetes-keys-%d", j.Claim.Fence), Files: fsm.Digests{}, NotAfter: ca.NotAfter(),
		Issuers: fsm.Digests{fsm.PartKubeCA: fsm.DigestOf(ca.CertificatePEM()), fsm.PartFrontProxyCA: fsm.DigestOf(frontProxy.CertificatePEM())},
	}
	for _, part := range []fsm.Part{fsm.PartKubeCA, fsm.PartKubeKeys} {
		sealed.Files[part] = render.SumsOf(material.Files(part)).Digest()
	}
	text, err := json.Marshal(material)
	if err != nil {
		return nil, err
	}
	return sealed, j.keys.PutKey(ctx, sealed.Key, text)
}
