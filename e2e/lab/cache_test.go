package lab

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func useEmptyCache(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
}

func TestProductIsBuiltOnceForEachRecipe(t *testing.T) {
	useEmptyCache(t)
	var builds atomic.Int32
	count := func(context.Context, string) error {
		builds.Add(1)
		return nil
	}
	var askers sync.WaitGroup
	for _, recipe := range []string{"old", "new", "old", "new", "old", "new"} {
		askers.Go(func() {
			if _, err := (product{name: "p", recipe: recipe, build: count}).get(t.Context(), io.Discard); err != nil {
				t.Error(err)
			}
		})
	}
	askers.Wait()
	if got := builds.Load(); got != 2 {
		t.Errorf("two recipes took %d builds", got)
	}
}

func TestFailedBuildLeavesNothingInTheNextOne(t *testing.T) {
	useEmptyCache(t)
	errFull := errors.New("disk full")
	p := product{name: "p", build: func(_ context.Context, dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), errFull)
	}}
	if _, err := p.get(t.Context(), io.Discard); !errors.Is(err, errFull) {
		t.Fatalf("first build: %v, want its own error", err)
	}
	p.build = func(context.Context, string) error { return nil }
	dir, err := p.get(t.Context(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if exists(filepath.Join(dir, "half")) {
		t.Error("the failed build's file is in the product")
	}
}
