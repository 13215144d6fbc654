package addon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sourcegraph/conc/pool"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reckon/reckon/drivers/kubernetes"
)

const (
	// readers is how many objects are read at once.
	readers = 8
	// compareTime is how long a survey may spend on comparing, which takes the admission webhooks' answers. The next goes on from there.
	compareTime = 8 * time.Second
	// refusalTime is for how long a comparison that has failed is not tried again.
	refusalTime = time.Minute
)

// waitAnnotation is "false" on an object that will never say that it is ready.
const waitAnnotation = "reckon/wait"

// Observation is what the cluster holds of an addon.
type Observation struct {
	// Recorded says that it has a record. Content is that of the last [Client.Apply], if that succeeded.
	Recorded bool
	Content  string
	Needs    []string
	Timeout  time.Duration
	// Installed says that it has objects or a release, besides its leftovers.
	Installed bool
	// Foreign names a release that [Client.Apply] would have to be given.
	Foreign string
	// Leftovers says that [Client.Prune] has some to delete unasked. Protected and Hooks name what it would have to be given.
	Leftovers bool
	Protected []string
	Hooks     string

	// The rest is set only while it is applied as the file says.

	// Missing names one of its objects that is gone. Outdated gives any other reason to apply it again.
	Missing, Outdated string
	// Overridden names its release, if that is outdated by someone's upgrade.
	Overridden string
	// Rollout is that of one of its objects that is not in effect.
	Rollout kubernetes.Rollout
	// Edits names each object and field that [Client.PutBack] would change, and Remarks what it would leave.
	Edits, Remarks []string
	// Compared says that there was time to compare every object.
	Compared bool
}

// Survey returns each addon that has a record or is in the file, by its name.
func (c *Client) Survey(ctx context.Context) (map[string]Observation, error) {
	records, err := c.records(ctx)
	if err != nil {
		return nil, err
	}
	lister, observations := c.newLister(), map[string]Observation{}
	for name := range records {
		if observations[name], err = lister.surveyRecord(ctx, name, records); err != nil {
			return nil, err
		}
	}
	deadline := time.Now().Add(compareTime)
	for name, wanted := range c.file.Addons {
		seen := observations[name]
		if seen.Foreign, err = lister.foreignRelease(ctx, wanted.Addon, cmp.Or(records[name], newRecord(name))); err != nil {
			return nil, err
		}
		if seen.Foreign == "" && c.settled(records, name) {
			if err := lister.surveyObjects(ctx, wanted, records[name], deadline, &seen); err != nil {
				return nil, err
			}
		}
		observations[name] = seen
	}
	return observations, ctx.Err()
}

// surveyRecord finds what there is to prune.
func (c lister) surveyRecord(ctx context.Context, name string, records map[string]*record) (seen Observation, err error) {
	r := records[name]
	seen = Observation{Recorded: true, Content: r.Content, Needs: r.Needs, Timeout: r.Timeout.Duration, Installed: len(r.Objects) > 0 || r.Release != ""}
	leftovers, others := without(r.Leftovers, r.Objects), heldByOthers(records, name)
	if _, wanted := c.file.Addons[name]; !wanted {
		if _, seen.Hooks, err = c.deleteHooks(ctx, name, records); seen.Hooks != "" {
			// So that one approval is enough.
			leftovers = slices.Concat(leftovers, r.Objects)
		}
	}
	// A record from the first release of reckon may list some from long ago, whose pods an upgrade must not restart.
	seen.Leftovers = r.Timeout.Duration != 0 && len(handedOver(records, name, r.manager())) > 0
	for _, object := range without(leftovers, others) {
		if found, _ := c.find(ctx, object); ours(found) && c.protected(ctx, object, found) {
			seen.Protected = append(seen.Protected, object.String())
		} else if ours(found) {
			seen.Leftovers = true
		}
	}
	return seen, err
}

// comparison is how an object differs from its addon.
type comparison struct {
	changes []change
	// refusal says why the API would not tell.
	refusal string
	at      time.Time
}

// surveyObjects finds what is gone, what is not rolled out, and what was edited.
func (c lister) surveyObjects(ctx context.Context, wanted Wanted, r *record, deadline time.Time, seen *Observation) (err error) {
	var last *releasev1.Release
	if wanted.Chart != nil {
		if last, err = c.lastRelease(ctx, wanted.Namespace, wanted.Name); err != nil {
			return err
		}
		if seen.Outdated = outdated(wanted.Chart, r, last); r.overridden(last) {
			seen.Overridden = nameOf(last)
		}
	}
	// A revision that someone's helm has made is nothing to compare with.
	comparing := last == nil || r.Revision == 0 && !last.Info.Status.IsPending() || r.Revision == last.Version
	parse := sync.OnceValues(func() (lastApplied, error) { return c.lastAppliedOf(wanted, last) })
	rollouts, comparisons := make([]kubernetes.Rollout, len(r.Objects)), make([]comparison, len(r.Objects))
	group := pool.New().WithMaxGoroutines(readers)
	for i, object := range r.Objects {
		found, err := c.find(ctx, object)
		if err != nil {
			rollouts[i] = unreadable(object, err)
		} else if found == nil && object.Resource != "jobs" { // A Job may be meant to go once it has run.
			seen.Missing = cmp.Or(seen.Missing, object.String())
		}
		if comparisons[i].at = deadline; found == nil {
			continue
		}
		group.Go(func() {
			// An object that two addons hold is as the last has applied it.
			if comparing && found.Labels[label] == wanted.Name {
				comparisons[i] = c.comparisonOf(ctx, parse, object, fmt.Sprint(r.Content, r.Revision, contentVersion(found)), deadline)
			}
			rollouts[i] = c.rolloutOf(ctx, object, found)
		})
	}
	group.Wait()
	seen.Compared = true
	for i, object := range r.Objects {
		// The pod network's own trouble is the cause of the others'.
		if rollouts[i].Trouble != "" && (seen.Rollout.Trouble == "" || rollouts[i].OnHosts && !seen.Rollout.OnHosts) {
			seen.Rollout = rollouts[i]
		}
		seen.note(object, comparisons[i])
	}
	return nil
}

func (s *Observation) note(object reference, compared comparison) {
	if s.Compared = s.Compared && !compared.at.IsZero(); compared.refusal != "" {
		s.Remarks = append(s.Remarks, fmt.Sprintf("%s cannot be compared with the file, since the API answers %s", object, compared.refusal))
	}
	for _, c := range compared.changes {
		switch field := object.String() + " " + c.path.String(); {
		case c.byHand():
			s.Edits = append(s.Edits, field)
		case c.protected != "":
			s.Protected = append(s.Protected, c.protected)
		case c.controller != autoscaler: // That one comes and goes with the load, and is no news.
			s.Remarks = append(s.Remarks, field+" is left to "+c.controller)
		}
	}
}

// contentVersion changes with everything in an object but its status.
func contentVersion(o *meta.PartialObjectMetadata) string {
	if o.Generation == 0 {
		return versionOf(o)
	}
	return fmt.Sprint(o.UID, o.Generation, o.Labels, o.Annotations)
}

// comparisonOf returns the zero comparison if time has run out, or the object keeps changing.
func (c *Client) comparisonOf(ctx context.Context, parse func() (lastApplied, error), r reference, version string, deadline time.Time) comparison {
	known, ok := c.memory.comparisons.get(r.String(), version)
	if ok && (known.refusal == "" || time.Since(known.at) < refusalTime) {
		return known
	}
	if !ok {
		known = comparison{}
	}
	b, err := parse()
	if err != nil || time.Until(deadline) < compareTime/2 {
		return known
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	compared := comparison{at: time.Now()}
	if _, compared.changes, err = c.inspect(ctx, b, r); apierrors.IsConflict(err) {
		return known
	} else if err != nil {
		// Its message may quote a Secret.
		compared.changes, compared.refusal = nil, cmp.Or(string(apierrors.ReasonForError(err)), "nothing")
	}
	// Whether an edit is put back may depend on other objects.
	if !slices.ContainsFunc(compared.changes, func(c change) bool { return c.controller == "" || c.controller == autoscaler }) {
		c.memory.comparisons.put(r.String(), version, compared)
	}
	return compared
}

func (c *Client) rolloutOf(ctx context.Context, r reference, found *meta.PartialObjectMetadata) kubernetes.Rollout {
	if _, ok := c.memory.rolledOut.get(r.String(), versionOf(found)); ok || found.Annotations[waitAnnotation] == "false" {
		return kubernetes.Rollout{}
	}
	live, err := c.at(r).Get(ctx, r.Name, meta.GetOptions{})
	var rollout kubernetes.Rollout
	if err == nil {
		rollout, err = c.api.Rollout(ctx, live)
	}
	switch {
	case client.IgnoreNotFound(err) != nil:
		return unreadable(r, err)
	case err == nil && rollout.Trouble == "" && !rollout.Excused:
		c.memory.rolledOut.put(r.String(), versionOf(live), struct{}{})
	}
	return rollout
}

func unreadable(r reference, err error) kubernetes.Rollout {
	return kubernetes.Rollout{Trouble: fmt.Sprintf("%s cannot be read: %v", r, err)}
}
