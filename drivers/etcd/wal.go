package etcd

import (
	"encoding/binary"
	"path"

	"google.golang.org/protobuf/encoding/protowire"
)

// WALSuffix ends the name of each segment of a write-ahead log.
const WALSuffix = ".wal"

// WALFolder returns where the write-ahead log of a data folder lies.
func WALFolder(dataDir string) string { return path.Join(dataDir, "member", "wal") }

// Identify returns whose write-ahead log it is, given the first bytes of any
// segment, or zeros if they do not say. Unlike a running member, it can be
// asked of a disk that has come back from anywhere.
//
// A segment is a row of frames: a length in 8 bytes, whose top byte counts the
// padding, then a walpb.Record. The second record holds an etcdserverpb.Metadata.
func Identify(head []byte) (cluster, member uint64) {
	const (
		recordType, recordData    = 1, 3
		metadataType              = 1
		memberField, clusterField = 1, 2
	)
	for len(head) >= 8 {
		frame := binary.LittleEndian.Uint64(head)
		size, padding := frame&(1<<56-1), frame>>56&7
		if head = head[8:]; size == 0 || size+padding > uint64(len(head)) {
			break
		}
		if numbers, data := decode(head[:size]); numbers[recordType] == metadataType {
			metadata, _ := decode(data[recordData])
			if metadata[clusterField] == 0 || metadata[memberField] == 0 {
				break
			}
			return metadata[clusterField], metadata[memberField]
		}
		head = head[size+padding:]
	}
	return 0, 0
}

// decode returns the number and byte fields of a protocol buffer, or none if it is malformed.
func decode(message []byte) (map[protowire.Number]uint64, map[protowire.Number][]byte) {
	numbers, data := map[protowire.Number]uint64{}, map[protowire.Number][]byte{}
	for len(message) > 0 {
		field, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, nil
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		switch kind {
		case protowire.VarintType:
			numbers[field], _ = protowire.ConsumeVarint(message[tagLength:])
		case protowire.BytesType:
			data[field], _ = protowire.ConsumeBytes(message[tagLength:])
		default:
		}
		message = message[length:]
	}
	return numbers, data
}
