package reconciler

import "github.com/reckon/reckon/fsm"

// HostKey is the fingerprint of the key that a host offers.
type HostKey struct {
	Host fsm.HostID `json:"host"`
	// Address is where SSH reached it.
	Address     string `json:"address"`
	Fingerprint string `json:"fingerprint"`
}

// unknownKeys returns the keys of wanted hosts that are met for the first time. One that has changed is not among them.
func unknownKeys(s *fsm.State) (keys []HostKey) {
	for _, h := range s.Hosts {
		if key, ok := unknownKey(h.Config, h.Failure); ok && h.Wanted && h.HostKey == "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// trustKeys pins each key on its host, unless that has got a pin since the operator was asked.
func trustKeys(d *fsm.Draft, keys []HostKey, by string) {
	for _, key := range keys {
		if h := d.Host(key.Host); h != nil && h.HostKey == "" {
			d.Record(&fsm.HostTrusted{Host: h.ID, By: by, HostKey: key.Fingerprint})
		}
	}
}
