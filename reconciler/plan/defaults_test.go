package plan_test

import (
	"slices"
	"testing"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
)

// The backup holds workloads and their NetworkPolicies, and an offline site may lack the new containerd.
func TestRestoreOntoNewHostsTakesNoDefaultThatWouldDisturbWorkloads(t *testing.T) {
	s := after(t, "built a:ecw", "first-release")
	s.Record(&fsm.Imported{Log: "copy", Inherits: true})
	s.observeNewHosts()
	s.run([]string{"restore"})
	s.run([]string{"plan"})
	if !s.host("a").Node.Started || !s.Defaults[fsm.DefaultAddonFields] {
		t.Fatalf("the restore has not come to its end:\n%s", s.output.String())
	}
	for _, name := range []fsm.Default{fsm.DefaultContainerd23, fsm.DefaultNetworkPolicy, fsm.DefaultTokenExpiry, fsm.DefaultClosedPodNetwork} {
		if s.Defaults[name] {
			t.Errorf("%s was taken up unasked", name)
		}
	}
}

func TestApprovalTakesOnlyTheDefaultsThatItNames(t *testing.T) {
	s := after(t, "built a:ecw", "lacks hardening", "lacks open-files", "lacks cluster-info")
	for only, want := range map[admit.Scope][]fsm.Default{
		"defaults":              {fsm.DefaultHardening, fsm.DefaultOpenFiles, fsm.DefaultClusterInfo},
		"open-files,hardening":  {fsm.DefaultHardening, fsm.DefaultOpenFiles},
		"open-files,hardenning": nil,
		"token-expiry":          nil,
		"":                      nil,
	} {
		var got []fsm.Default
		fact, err := admit.Approval(s.State, s.Revisions, only, "someone", s.Now)
		if approved, ok := fact.(*fsm.Approved); ok {
			got = approved.Defaults
		}
		if !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("--only %q gives %v, %v", only, got, err)
		}
	}
}
