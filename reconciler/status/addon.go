package status

import (
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// Addon describes an addon of the file.
type Addon struct {
	Name  string         `json:"name"`
	State fsm.AddonState `json:"state"`
	// Message says why it is not ready, or which of its fields differ from the file and are left so.
	Message string `json:"message,omitempty"`
}

func (r *Report) addAddons(s *fsm.State) {
	if s.Revision == nil || s.Phase != fsm.Kept {
		return
	}
	for _, addon := range s.Spec().Addons {
		state, message := s.AddonState(addon, render.AddonContent(s.Spec(), addon))
		if state == fsm.AddonReady {
			message = strings.Join(s.Kubernetes.System.Addons[addon.Name].Remarks, "; ")
		}
		r.Addons = append(r.Addons, Addon{addon.Name, state, message})
	}
}
