package fsm

import (
	"bytes"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

const specSecret = "only the spec has this"

func newTestReplayer() *Replayer {
	return NewReplayer("prod", func(digest Digest) (*config.Cluster, error) {
		return &config.Cluster{Name: string(digest), Files: map[string][]byte{"file": []byte(specSecret)}}, nil
	})
}

// filler sets every field that it can reach, each to a value of its own.
type filler struct {
	*Replayer
	count  int64
	within map[reflect.Type]int
}

func (f *filler) fill(v reflect.Value) {
	f.count++
	t := v.Type()
	// A type may hold itself.
	if f.within[t]++; f.within[t] <= 2 {
		f.fillValue(reflect.NewAt(t, unsafe.Pointer(v.UnsafeAddr())).Elem())
	}
	f.within[t]--
}

func (f *filler) fillValue(v reflect.Value) {
	switch known := v.Addr().Interface().(type) {
	case *machine:
	case *time.Time:
		*known = time.Unix(f.count, f.count).UTC()
	case *netip.Addr:
		*known = netip.MustParseAddr("fe80::1%eth0")
	case *netip.Prefix:
		*known = netip.MustParsePrefix("192.0.2.0/24")
	case **config.Cluster:
		*known, _ = f.readSpec(DigestOf([]byte{byte(f.count)}))
	case *Fact:
		*known = &addonNews{events.AddonReady, events.Addon{Name: "dns"}}
	default:
		f.fillKind(v)
	}
}

func (f *filler) fillKind(v reflect.Value) {
	switch t := v.Type(); {
	case t.Kind() == reflect.Struct:
		for i := range v.NumField() {
			f.fill(v.Field(i))
		}
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		f.fill(v.Elem())
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		f.fill(v.Index(0))
	case t.Kind() == reflect.Array:
		f.fill(v.Index(0))
	case t.Kind() == reflect.Map:
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		f.fill(key)
		f.fill(value)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(key, value)
	case t.Kind() == reflect.String:
		v.SetString(time.Duration(f.count).String())
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(-f.count)
	case v.CanUint():
		v.SetUint(uint64(f.count))
	case v.CanFloat():
		v.SetFloat(float64(f.count) / 3)
	}
}

func fullCheckpoint(t *testing.T) (*State, []byte) {
	t.Helper()
	f := &filler{Replayer: newTestReplayer(), within: map[reflect.Type]int{}}
	f.fill(reflect.ValueOf(f.State).Elem())
	f.State.roster.add(f.State.Hosts[0])
	f.State.Recovered, f.State.Inherited, f.State.unparted = f.State.Recovery, []string{}, nil
	checkpoint, err := f.Checkpoint()
	if err != nil {
		t.Fatalf("%v; give the field a plain type, or teach the codec this one", err)
	}
	return f.State, checkpoint
}

// This covers a field from the day that it is added, whether or not any log of the tests sets it.
func TestCheckpointKeepsEveryFieldOfTheState(t *testing.T) {
	want, checkpoint := fullCheckpoint(t)
	r := newTestReplayer()
	if err := r.Resume(checkpoint); err != nil {
		t.Fatal(err)
	}
	got := r.State
	if !got.machine.allows(Absent, Certs) {
		t.Error("the machine has no table")
	}
	if got.machine, want.machine = (machine{}), (machine{}); !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%+v\nwant\n%+v", got, want)
	}
	if got.Host(got.Hosts[0].ID) != got.Hosts[0] || got.Recovered != got.Recovery {
		t.Error("a pointer is no longer shared")
	}
	if bytes.Contains(checkpoint, []byte(specSecret)) {
		t.Error("the checkpoint has a copy of a spec")
	}
}

func TestCheckpointRefusesWhatItCannotKeep(t *testing.T) {
	for _, v := range []reflect.Value{
		reflect.ValueOf(new(struct{ f func() })), reflect.ValueOf(new(struct{ e error })), reflect.ValueOf(new(struct{ m sync.Mutex })),
		reflect.ValueOf(&struct{ unread *config.Cluster }{new(config.Cluster)}),
	} {
		c := &codec{replayer: newTestReplayer(), numbers: map[reference]uint64{}}
		if c.value(v.Elem()); c.err == nil {
			t.Errorf("a %s is taken", v.Type().Elem())
		}
	}
}

func TestCutCheckpointIsRefusedAndChangesNothing(t *testing.T) {
	_, checkpoint := fullCheckpoint(t)
	r := newTestReplayer()
	before := r.State
	for size := 0; size < len(checkpoint); size += 7 {
		if r.Resume(checkpoint[:size]) == nil || r.State != before {
			t.Fatalf("the first %d of %d bytes are taken", size, len(checkpoint))
		}
	}
}
