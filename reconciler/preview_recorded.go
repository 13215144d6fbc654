package reconciler

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// PreviewRecorded is [NewPreview] from a state alone, which it uses up. It also returns what it had to assume
// for want of observations. The file's templates and conditions see no variable of an earlier revision, and no task's output.
func PreviewRecorded(state *fsm.State, file File) (preview Preview, assumed []string, err error) {
	registered := false
	for _, h := range state.Hosts {
		h.Config.Vars = blankedIfDropped(h, file.Spec)
		registered = blankOutput(h) || registered
	}
	draft := preview.admitTo(state, file)
	if draft == nil {
		return preview, nil, nil
	}
	if assumed = assumeObservations(draft); registered {
		assumed = append(assumed, "what tasks have registered is empty, since it may be secret; a task that uses it may be listed, or left out, wrongly")
	}
	if _, err = draft.Take(); err == nil {
		err = preview.forecast(state)
	}
	return preview, assumed, err
}

// blankOutput reports whether a task had registered any on the host.
func blankOutput(h *fsm.Host) (had bool) {
	if h.Observation == nil {
		return false
	}
	for name, receipt := range h.Observation.Receipts {
		had, receipt.Stdout = had || receipt.Stdout != "", ""
		h.Observation.Receipts[name] = receipt
	}
	return had
}

// blankedIfDropped returns a host's variables. One that the spec drops keeps its own, and the spec's
// before-leave tasks would read them, so each of those becomes an empty value of its type.
func blankedIfDropped(h *fsm.Host, spec *config.Cluster) config.Vars {
	if len(h.Config.Vars) == 0 {
		return nil
	}
	for _, node := range spec.Nodes {
		if fsm.IDOf(node) == h.ID {
			return h.Config.Vars
		}
	}
	empty, blank := map[byte]string{'"': `""`, '[': "[]", '{': "{}", 't': "false", 'f': "false"}, config.Vars{}
	for name, value := range h.Config.Vars {
		blank[name] = json.RawMessage(cmp.Or(empty[value[0]], "0"))
	}
	return blank
}

// assumeObservations makes up what a visit would be needed for: hosts that were never seen, and facts that were never asked for.
func assumeObservations(d *fsm.Draft) []string {
	arch := "amd64"
	for _, h := range d.Hosts {
		if h.Observation != nil {
			arch = cmp.Or(h.Observation.Arch, arch)
		}
	}
	var unseen, factless []*fsm.Host
	for _, h := range d.Hosts {
		seen := fsm.Observation{HostKey: "assumed", MachineID: "assumed-" + h.ID.Name, Arch: arch}
		if h.Observation != nil {
			seen = *h.Observation
		}
		lacksNode, lacksFacts := h.Config.RunsKubelet() && seen.Node == nil, len(d.Spec().Tasks) > 0 && seen.Facts == nil
		if !h.Wanted || h.Failure != nil || h.Observation != nil && !lacksNode && !lacksFacts {
			continue
		}
		if h.Observation == nil || lacksNode {
			unseen = append(unseen, h)
		}
		if lacksNode {
			ip, _ := netip.ParseAddr(h.Config.InternalAddress) // a name is not looked up
			seen.Node = &fsm.NodeObservation{IP: ip}
		}
		if lacksFacts {
			seen.Facts, factless = &fsm.Facts{}, append(factless, h)
		}
		d.Observe(h, &seen)
	}
	assumed := []string{"the hosts are as the daemon last recorded them; none was visited, and no check was run"}
	if len(unseen) > 0 {
		assumed = append(assumed, fmt.Sprintf("what is new to the daemon (%s) can be reached, is empty and is fit for its roles", fsm.Names(unseen)))
	}
	if len(factless) > 0 {
		assumed = append(assumed, fmt.Sprintf("the facts of %s are empty, since none are recorded; a task's when or template may decide otherwise", fsm.Names(factless)))
	}
	return assumed
}
