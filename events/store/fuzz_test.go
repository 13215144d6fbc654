package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func FuzzArchive(f *testing.F) {
	whole, err := os.ReadFile("testdata/format1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	read := func(archive []byte) (Summary, error) {
		reader, err := readArchive(bytes.NewReader(archive))
		if err != nil {
			return Summary{}, err
		}
		err = reader.each(func(entry) error { return nil })
		return reader.summary, err
	}
	want, err := read(whole)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Add([]byte(`{"reckonLog":{"format":1,"cluster":"a"}}` + "\n{}\nnull\n"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if got, err := read(archive); err == nil && got != want {
			t.Errorf("an altered archive passed with %+v", got)
		}
	})
}

func FuzzScanBlock(f *testing.F) {
	paths, err := filepath.Glob("testdata/format1/jetstream/*/streams/reckon-*/msgs/1.blk")
	if err != nil || len(paths) != 1 {
		f.Fatalf("the fixture's blocks are %v: %v", paths, err)
	}
	whole, err := os.ReadFile(paths[0])
	if err != nil {
		f.Fatal(err)
	}
	checksum, err := blockChecksum(filepath.Dir(filepath.Dir(paths[0])), 1)
	if err != nil {
		f.Fatal(err)
	}
	if good, clean := scanBlock(whole, 0, checksum); good == 0 || !clean {
		f.Fatal("the fixture's own block does not pass")
	}
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add(bytes.Repeat([]byte{0xff}, 64))
	f.Fuzz(func(t *testing.T, block []byte) {
		if good, clean := scanBlock(block, 0, checksum); clean && !bytes.HasPrefix(whole, block) {
			t.Errorf("an altered block passed with %d records", good)
		}
	})
}
