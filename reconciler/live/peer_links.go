package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// tryLinks returns the member's links to the other voters that do not work, or were not tried.
func (w *World) tryLinks(ctx context.Context, visit reconciler.Visit) []fsm.Link {
	tried := concurrently(visit.Peers, func(peer reconciler.Target) fsm.Link { return w.tryLink(ctx, visit.ClusterContext, visit.Host, peer) })
	links := slices.DeleteFunc(tried, func(link fsm.Link) bool { return !link.Failed() })
	for _, peer := range visit.Down {
		links = append(links, fsm.Link{To: peer})
	}
	return links
}

// tryLink blames the link only if it fails again while the other member is up. One that is down shows in its own observation.
func (w *World) tryLink(ctx context.Context, clusterContext reconciler.ClusterContext, from, to reconciler.Target) fsm.Link {
	up := func() bool {
		_, err := w.readStatus(ctx, clusterContext, to)
		return err == nil
	}
	if w.dialPeer(ctx, clusterContext, from, to) == nil || !up() {
		return fsm.Link{}
	}
	err := w.dialPeer(ctx, clusterContext, from, to)
	if err == nil || !up() {
		return fsm.Link{}
	}
	return w.explainLink(ctx, clusterContext, from, to, err)
}

// dialPeer connects as one member's etcd would to another's: from its host, and with its names in the certificate.
func (w *World) dialPeer(ctx context.Context, clusterContext reconciler.ClusterContext, from, to reconciler.Target) error {
	ca, err := w.authority(ctx, clusterContext.Authority)
	if err != nil {
		return err
	}
	credentials, err := w.credentialsFor(to.ID, ca, pki.Request{CommonName: from.ID.Name, Names: render.Names(clusterContext.Spec.Etcd, from.ID, fsm.FilePeerCert)})
	if err != nil {
		return err
	}
	remote, release := w.connections.acquire(clusterContext, from)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err = etcd.AdmitsPeer(ctx, to.ID.PeerURL(), remote.Dial, cheaply(credentials)); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s gave no answer in %s", to.ID.PeerURL(), askTimeout)
	}
	return err
}

// explainLink prefers the other member's own words, which alone tell what address it saw.
func (w *World) explainLink(ctx context.Context, clusterContext reconciler.ClusterContext, from, to reconciler.Target, failure error) fsm.Link {
	remote, release := w.connections.acquire(clusterContext, to)
	defer release()
	if why, source := etcd.Refusal(ctx, remote, from.ID.Name); source != "" && source != from.ID.Address {
		return fsm.Link{To: to.ID, Error: why, Source: source}
	}
	return fsm.Link{To: to.ID, Error: failure.Error()}
}

// readStatus asks a member about itself. It returns a failure of SSH, or errStalled, in preference to gRPC's time-out.
func (w *World) readStatus(ctx context.Context, clusterContext reconciler.ClusterContext, target reconciler.Target) (status etcd.Status, err error) {
	remote, release := w.connections.acquire(clusterContext, target)
	defer release()
	err = w.withEtcd(ctx, clusterContext, target, func(ctx context.Context, client *etcd.Client) (err error) {
		steady := remote.Watch()
		if status, err = withEtcdTimeout(ctx, client.Status); !steady() && err != nil {
			err = errStalled
		}
		return cmp.Or(context.Cause(ctx), err)
	})
	return status, err
}
