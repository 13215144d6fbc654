package fsm

import (
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path"
	"reflect"
	"strings"
	"time"
	"unsafe"

	"github.com/reckon/reckon/config"
)

// codec encodes or decodes a state. Both take the same walk, so they cannot disagree.
//
// Unlike JSON and gob, it takes every field, exported or not, tells nil from empty, and keeps
// pointers, maps and slices shared that were. What it cannot take is an error, and never left out.
type codec struct {
	replayer *Replayer
	decoding bool
	// data is what has been written, or what is left to read.
	data []byte
	err  error

	// References are numbered from 1 as they are met. numbers is for encoding, and decoded for decoding.
	numbers map[reference]uint64
	decoded []reflect.Value
}

// reference identifies a pointer, a map or a slice.
type reference struct {
	of     reflect.Type
	to     unsafe.Pointer
	length int
}

var errMalformed = errors.New("the data does not fit the state's types")

func (c *codec) require(holds bool) {
	if !holds && c.err == nil {
		c.err = errMalformed
	}
}

// number writes n and returns it or, in decoding, returns the next number.
func (c *codec) number(n uint64) uint64 {
	if !c.decoding {
		c.data = binary.AppendUvarint(c.data, n)
		return n
	}
	n, size := binary.Uvarint(c.data)
	if c.require(size > 0); c.err != nil {
		return 0
	}
	c.data = c.data[size:]
	return n
}

// length is number for a count of things that each take at least a byte.
func (c *codec) length(n int) int {
	count := c.number(uint64(n))
	if c.require(!c.decoding || count <= uint64(len(c.data))); c.err != nil {
		return 0
	}
	return int(count)
}

// bytes is like number.
func (c *codec) bytes(content []byte) []byte {
	if size := c.length(len(content)); c.decoding {
		content, c.data = c.data[:size], c.data[size:]
	} else {
		c.data = append(c.data, content...)
	}
	return content
}

// value encodes v, or decodes into it. It must be addressable.
func (c *codec) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case c.err != nil:
	case kind == reflect.Struct:
		c.structure(v)
	case kind == reflect.Pointer, kind == reflect.Map, kind == reflect.Slice:
		c.reference(v)
	case kind == reflect.Array:
		c.elements(v)
	case v.Type() == reflect.TypeFor[Fact]():
		c.fact(v.Addr().Interface().(*Fact))
	case kind == reflect.String:
		set(c, v.SetString, string(c.bytes([]byte(v.String()))))
	case kind == reflect.Bool && v.Bool():
		c.number(1)
	case kind == reflect.Bool:
		set(c, v.SetBool, c.number(0) == 1)
	case v.CanInt():
		set(c, v.SetInt, int64(c.number(uint64(v.Int()))))
	case v.CanUint():
		set(c, v.SetUint, c.number(v.Uint()))
	case v.CanFloat():
		set(c, v.SetFloat, math.Float64frombits(c.number(math.Float64bits(v.Float()))))
	default:
		c.refuse(v.Type())
	}
}

// set leaves a state that is being encoded alone, since parts of it may be shared.
func set[T any](c *codec, to func(T), value T) {
	if c.decoding {
		to(value)
	}
}

func (c *codec) refuse(t reflect.Type) { c.err = fmt.Errorf("a checkpoint cannot hold a %s", t) }

// ownPackages begins the path of each package of reckon's. Another's struct may hold what has no meaning in a later process.
var ownPackages = path.Dir(reflect.TypeFor[State]().PkgPath()) + "/"

func (c *codec) structure(v reflect.Value) {
	switch known := v.Addr().Interface().(type) {
	case *time.Time:
		c.binary(known)
	case *netip.Addr:
		c.binary(known)
	case *netip.Prefix:
		c.binary(known)
	case *machine:
		if c.decoding {
			*known = newMachine()
		}
	default:
		if from := v.Type().PkgPath(); from != "" && !strings.HasPrefix(from, ownPackages) {
			c.refuse(v.Type())
		}
		for i := range v.NumField() {
			// Only a value that is made from its address lets an unexported field be set.
			field := v.Field(i)
			c.value(reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem())
		}
	}
}

type binaryValue interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func (c *codec) binary(v binaryValue) {
	if !c.decoding {
		var content []byte
		content, c.err = v.MarshalBinary()
		c.bytes(content)
	} else if content := c.bytes(nil); c.err == nil {
		c.err = v.UnmarshalBinary(content)
	}
}

// reference is its number, or 0 for nil. What it refers to follows where it is first met.
func (c *codec) reference(v reflect.Value) {
	var number uint64
	first := false
	if !c.decoding && !v.IsNil() {
		key := reference{of: v.Type(), to: v.UnsafePointer()}
		if v.Kind() == reflect.Slice {
			key.length = v.Len()
		}
		if first = c.numbers[key] == 0; first {
			c.numbers[key] = uint64(len(c.numbers) + 1)
		}
		number = c.numbers[key]
	}
	switch number = c.number(number); {
	case first, c.decoding && number == uint64(len(c.decoded)+1):
		c.referent(v)
	case c.decoding && number > 0:
		if c.require(number <= uint64(len(c.decoded)) && c.decoded[number-1].Type() == v.Type()); c.err == nil {
			v.Set(c.decoded[number-1])
		}
	}
}

func (c *codec) referent(v reflect.Value) {
	t := v.Type()
	if c.decoding {
		c.decoded = append(c.decoded, v)
	}
	switch {
	case t == reflect.TypeFor[*config.Cluster]():
		c.spec(v.Addr().Interface().(**config.Cluster))
	case t.Kind() == reflect.Pointer:
		if c.decoding {
			v.Set(reflect.New(t.Elem()))
		}
		c.value(v.Elem())
	case t.Kind() == reflect.Slice:
		if size := c.length(v.Len()); c.decoding {
			v.Set(reflect.MakeSlice(t, size, size))
		}
		c.elements(v)
	default:
		c.entries(v)
	}
}

func (c *codec) elements(v reflect.Value) {
	for i := range v.Len() {
		c.value(v.Index(i))
	}
}

func (c *codec) entries(v reflect.Value) {
	t, size := v.Type(), c.length(v.Len())
	if c.decoding {
		v.Set(reflect.MakeMapWithSize(t, size))
	}
	entries := v.MapRange()
	for range size {
		key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		if !c.decoding && entries.Next() {
			key.SetIterKey(entries)
			value.SetIterValue(entries)
		}
		c.value(key)
		if c.value(value); c.decoding && c.err == nil {
			v.SetMapIndex(key, value)
		}
	}
}
