package store

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// limitedAccount returns a store whose account requires a size limit of each stream, and has these other limits.
func limitedAccount(t *testing.T, limits string) *Store {
	t.Helper()
	o := startOutside(t, func(options *server.Options) {
		must(t, options.ProcessConfigString(`
			accounts { RECKON { users: [{user: reckon, password: secret}], jetstream: {max_bytes_required: true, `+limits+`} } }`))
	})
	options := o.options()
	options.Outside.User, options.Outside.Password = "reckon", "secret"
	return open(t, options)
}

// fillEvents appends batches of half a MiB until one fails or there are so many, and returns how many events were stored.
func fillEvents(t *testing.T, log *Log, batches int) (stored int, err error) {
	t.Helper()
	for ; stored < batches*4; stored += 4 {
		batch := span(stored+1, stored+4)
		for i := range batch {
			batch[i].Data = fmt.Appendf(nil, `{"text":"%x"}`, randomBytes(64<<10))
		}
		if err := log.Append(t.Context(), batch); err != nil {
			return stored, err
		}
	}
	return stored, nil
}

func TestStreamsGrowWhereTheAccountRequiresALimit(t *testing.T) {
	s := limitedAccount(t, "max_file: 200MB")
	_, err := s.AgreeOnKey(t.Context())
	must(t, err)
	takeLease(t, s, RoleDaemon)
	log := prod(t, s)
	stored, err := fillEvents(t, log, 20)
	must(t, err)
	_, err = log.PutBlob(t.Context(), randomBytes(2*firstLimit))
	must(t, err)
	if got, err := log.Verify(t.Context()); err != nil || got.Events != stored || got.Blobs != 1 {
		t.Errorf("of %d events and a blob, Verify finds %+v, %v", stored, got, err)
	}
}

func TestStreamThatCannotGrowKeepsEveryEventAndNamesTheSetting(t *testing.T) {
	for setting, limits := range map[string]string{"disk_max_stream_bytes": "disk_max_stream_bytes: 5MB", "max_file": "max_file: 22MB"} {
		t.Run(setting, func(t *testing.T) {
			log := prod(t, limitedAccount(t, limits))
			stored, err := fillEvents(t, log, 20)
			wantMessage(t, err, "reckon-prod cannot grow", setting)
			if got, err := replayed(t, log); err != nil || len(got) != stored || stored <= firstLimit/(128<<10) {
				t.Errorf("of %d events, %d are left: %v", stored, len(got), err)
			}
		})
	}
}

func TestAdministratorsLimitIsKeptAndDropsNoEvent(t *testing.T) {
	s := startOutside(t).join()
	log := prod(t, s)
	found, err := log.events.open(t.Context())
	must(t, err)
	config := found.CachedInfo().Config
	config.MaxBytes = 1 << 20
	_, err = log.events.js().UpdateStream(t.Context(), config)
	must(t, err)

	stored, err := fillEvents(t, log, 4)
	wantMessage(t, err, "max_bytes", "nats stream edit reckon-prod")
	if got, err := replayed(t, log); err != nil || len(got) != stored {
		t.Errorf("of %d events, %d are left: %v", stored, len(got), err)
	}
}

func TestAccountWithoutRoomForAStreamNamesTheSetting(t *testing.T) {
	for setting, value := range map[string]string{"max_streams": "3", "max_file": "10MB", "disk_max_stream_bytes": "1MB"} {
		t.Run(setting, func(t *testing.T) {
			_, err := limitedAccount(t, setting+": "+value).CreateLog(t.Context(), "prod")
			wantMessage(t, err, "raise "+setting)
		})
	}
}
