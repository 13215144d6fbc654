package admit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// CheckRecovery says why that part of the data cannot be brought back into the cluster, if it cannot.
func CheckRecovery(s *fsm.State, r fsm.Recovery) error {
	spec := s.Spec()
	switch {
	case spec == nil || s.Phase != fsm.Kept:
		return fmt.Errorf("cluster %s is not running from this state folder, so nothing can be recovered into it", s.Cluster)
	case spec.Etcd.External != nil:
		return errors.New("reckon only watches an external etcd, and has no backups of it")
	case s.Restore != nil || !s.Etcd.Formed():
		return errors.New("etcd is being restored, or has yet to be; let reckon restore finish first")
	case s.Disputed():
		return errors.New("the members disagree on the data; reckon status shows the sides, and reckon resolve keeps one")
	case r.Namespace != "" && spec.Kubernetes == nil:
		return fmt.Errorf("cluster %s has no Kubernetes, and so no namespaces; for plain keys, give --prefix", s.Cluster)
	case r.Namespace == "" && spec.Kubernetes != nil:
		if own := render.EtcdPrefix(spec.Kubernetes); strings.HasPrefix(r.Prefix, own) || strings.HasPrefix(own, r.Prefix) {
			return fmt.Errorf("the keys under %s are those of Kubernetes, and must come back through its API; give --namespace, or a prefix apart from those", own)
		}
	}
	return nil
}

// Recovery returns the request for one.
func Recovery(s *fsm.State, r fsm.Recovery, by string) (fsm.Fact, error) {
	if err := CheckRecovery(s, r); err != nil {
		return nil, err
	}
	if s.Paused {
		return nil, errPaused
	}
	if was := s.Recovery; was != nil && (was.Namespace != r.Namespace || was.Prefix != r.Prefix) {
		return nil, errors.New("another recovery is under way; wait for it with reckon wait, or end it with reckon recover --cancel")
	}
	r.By = by
	return &fsm.RecoveryRequested{Recovery: r}, nil
}

// CancelRecovery refuses if there is none.
func CancelRecovery(s *fsm.State, who fsm.Request) (fsm.Fact, error) {
	if s.Recovery == nil {
		return nil, errors.New("no recovery is under way, so there is nothing to cancel")
	}
	return &fsm.RecoveryCancelled{Request: who}, nil
}
