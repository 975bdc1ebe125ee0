package raftstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
)

// pages reads a bbolt file that may be damaged. bbolt trusts its pages,
// and panics on a bad one in a goroutine of its own, where nothing can recover.
type pages struct {
	file    *os.File
	header  header
	visited map[uint64]bool
	damage  error // the first that was met
}

// header is bbolt's meta page. There are two, and the valid one with the later transaction counts.
type header struct {
	_           [pageHeaderSize]byte
	Magic       uint32
	_           uint32
	PageSize    uint32
	_           uint32
	Root        uint64
	_           [2]uint64
	Pages       uint64
	Transaction uint64
	Checksum    uint64
}

const (
	boltMagic        = 0xED0CDAED
	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16
	branchPage       = 1
	leafPage         = 2
	bucketElement    = 1
)

var native = binary.NativeEndian

func readHeaderAt(file *os.File, offset int64) (h header, valid bool) {
	content := make([]byte, binary.Size(h))
	if _, err := file.ReadAt(content, offset); err != nil {
		return h, false
	}
	_, _ = binary.Decode(content, native, &h) // it has the size
	sum := fnv.New64a()
	sum.Write(content[pageHeaderSize : len(content)-8])
	return h, h.Magic == boltMagic && h.Checksum == sum.Sum64()
}

func readHeader(file *os.File) (header, error) {
	first, firstValid := readHeaderAt(file, 0)
	pageSize := int64(os.Getpagesize())
	if firstValid {
		pageSize = int64(first.PageSize)
	}
	second, secondValid := readHeaderAt(file, pageSize)
	switch {
	case secondValid && (!firstValid || second.Transaction > first.Transaction):
		return second, nil
	case firstValid:
		return first, nil
	}
	return header{}, errors.New("it has no valid header")
}

func (p *pages) note(err error) {
	if p.damage == nil {
		p.damage = err
	}
}

// element is a key, with its value in a leaf or its child in a branch.
type element struct {
	key, value []byte
	flags      uint32
	child      uint64
}

// walkBuckets visits all that can be read of each bucket, and returns their names.
func (p *pages) walkBuckets(visit func(bucket string, key, value []byte)) (names []string) {
	p.walk(p.read(p.header.Root), func(bucket element) {
		if bucket.flags != bucketElement || len(bucket.value) < bucketHeaderSize {
			p.note(errors.New("its list of buckets is malformed"))
			return
		}
		names = append(names, string(bucket.key))
		page := bucket.value[bucketHeaderSize:] // a small bucket is inline
		if root := native.Uint64(bucket.value); root != 0 {
			page = p.read(root)
		}
		var before []byte
		p.walk(page, func(e element) {
			if e.flags != 0 || bytes.Compare(before, e.key) >= 0 {
				p.note(fmt.Errorf("the key %x is malformed or out of order", e.key))
			}
			before = e.key
			visit(string(bucket.key), e.key, e.value)
		})
	})
	return names
}

// read returns a page with its overflow, or nil.
func (p *pages) read(id uint64) []byte {
	size := uint64(p.header.PageSize)
	page := make([]byte, size)
	_, err := p.file.ReadAt(page, int64(id*size))
	end := id + 1 + uint64(native.Uint32(page[12:]))
	if err != nil || id < 2 || native.Uint64(page) != id || end > p.header.Pages {
		p.note(errors.Join(fmt.Errorf("page %d is malformed", id), err))
		return nil
	}
	for part := id; part < end; part++ {
		if p.visited[part] {
			p.note(fmt.Errorf("page %d is used twice", part))
			return nil
		}
		p.visited[part] = true
	}
	page = append(page, make([]byte, (end-id-1)*size)...)
	if _, err := p.file.ReadAt(page[size:], int64((id+1)*size)); err != nil {
		p.note(fmt.Errorf("page %d: %w", id, err))
		return nil
	}
	return page
}

// walk visits the leaves' elements under a page, and returns its first key.
func (p *pages) walk(page []byte, visit func(element)) (first []byte) {
	if len(page) < pageHeaderSize {
		p.note(errors.New("a page is cut short"))
		return nil
	}
	id, kind, count := native.Uint64(page), native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) {
		p.note(fmt.Errorf("page %d is malformed", id))
		return nil
	}
	for i := range count {
		e, valid := parseElement(page[min(pageHeaderSize+i*elementSize, len(page)):], kind)
		if i == 0 {
			first = e.key
		}
		switch {
		case !valid:
			p.note(fmt.Errorf("page %d is malformed", id))
		case kind == leafPage:
			visit(e)
		default:
			if below := p.walk(p.read(e.child), visit); !bytes.Equal(below, e.key) {
				p.note(fmt.Errorf("page %d does not match page %d", e.child, id))
			}
		}
	}
	return first
}

// parseElement takes the rest of a page from an element on, since its positions count from there.
func parseElement(rest []byte, kind uint16) (e element, valid bool) {
	if len(rest) < elementSize {
		return e, false
	}
	word := func(i int) uint64 { return uint64(native.Uint32(rest[4*i:])) }
	var start, keySize, valueSize uint64
	if kind == leafPage {
		e.flags, start, keySize, valueSize = native.Uint32(rest), word(1), word(2), word(3)
	} else {
		start, keySize, e.child = word(0), word(1), native.Uint64(rest[8:])
	}
	if keySize == 0 || start+keySize+valueSize > uint64(len(rest)) {
		return e, false
	}
	e.key, e.value = rest[start:][:keySize], rest[start+keySize:][:valueSize]
	return e, true
}
