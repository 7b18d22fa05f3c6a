package git

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"io"
	"strconv"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/golang/snappy"
	"github.com/klauspost/compress/zlib"
)

// Content is an object's data, compressed. A large fleet's record is hundreds of megabytes of much the same text.
type Content struct {
	kind   plumbing.ObjectType
	id     plumbing.Hash
	packed []byte
	// A file that shares its ending is kept in two parts instead, neither compressed.
	beginning []byte
	ending    *Ending
}

// File returns the content of a file.
func File(data []byte) *Content { return newContent(plumbing.BlobObject, data) }

func newContent(kind plumbing.ObjectType, data []byte) *Content {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = snappy.Encode((*buffer)[:cap(*buffer)], data)
	return &Content{kind: kind, id: hashOf(kind, data), packed: bytes.Clone(*buffer)}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Bytes returns the data.
func (c *Content) Bytes() []byte { return c.into(nil) }

func (c *Content) into(buffer []byte) []byte {
	if c.ending != nil {
		return append(append(buffer[:0], c.beginning...), c.ending.text...)
	}
	// We compressed it ourselves.
	data, _ := snappy.Decode(buffer[:cap(buffer)], c.packed)
	return data
}

// writePack writes the draft's objects as a packfile. Of the files with one ending, all but the first are deltas.
func (d *Draft) writePack(to io.Writer) error {
	sum := sha1.New()
	// The buffer keeps the first error, for Flush.
	out := bufio.NewWriterSize(io.MultiWriter(to, sum), 64<<10)
	_, _ = out.Write(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(d.objects))))
	deflate, _ := zlib.NewWriterLevel(out, zlib.BestSpeed)
	firsts := map[*Ending]*Content{}
	var data []byte
	for _, content := range d.objects {
		if base := firsts[content.ending]; base != nil {
			data = content.appendDelta(data[:0], base)
			writeHeading(out, plumbing.REFDeltaObject, len(data))
			_, _ = out.Write(base.id[:])
		} else {
			// Git refuses a delta of under four bytes, as one that copies nothing may be.
			if data = content.into(data); content.ending != nil && len(content.ending.text) > 0 {
				firsts[content.ending] = content
			}
			writeHeading(out, content.kind, len(data))
		}
		deflate.Reset(out)
		_, _ = deflate.Write(data)
		_ = deflate.Close()
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := to.Write(sum.Sum(nil))
	return err
}

// writeHeading starts an object. Its size starts beside the type, and goes on seven bits at a time.
func writeHeading(out *bufio.Writer, kind plumbing.ObjectType, size int) {
	next := byte(kind)<<4 | byte(size&0x0f)
	for size >>= 4; size > 0; size >>= 7 {
		_ = out.WriteByte(next | 0x80)
		next = byte(size & 0x7f)
	}
	_ = out.WriteByte(next)
}

// hashOf is for objects that are ours or already stored. go-git's hash also looks for collision attacks, and is several times slower.
func hashOf(kind plumbing.ObjectType, parts ...[]byte) (id plumbing.Hash) {
	sum, size := sha1.New(), 0
	for _, part := range parts {
		size += len(part)
	}
	sum.Write(append(strconv.AppendInt([]byte(kind.String()+" "), int64(size), 10), 0))
	for _, part := range parts {
		sum.Write(part)
	}
	sum.Sum(id[:0])
	return id
}

// packedStore keeps objects in memory, with blobs compressed.
type packedStore struct {
	*memory.Storage
	blobs map[plumbing.Hash]*Content
}

func newPackedStore() packedStore {
	return packedStore{memory.NewStorage(), map[plumbing.Hash]*Content{}}
}

func (s packedStore) SetEncodedObject(o plumbing.EncodedObject) (plumbing.Hash, error) {
	if o.Type() != plumbing.BlobObject {
		return s.Storage.SetEncodedObject(o)
	}
	reader, err := o.Reader()
	if err != nil {
		return plumbing.ZeroHash, err
	}
	defer reader.Close()
	data := make([]byte, o.Size())
	_, err = io.ReadFull(reader, data)
	content := File(data)
	s.blobs[content.id] = content
	return content.id, err
}

func (s packedStore) EncodedObject(kind plumbing.ObjectType, id plumbing.Hash) (plumbing.EncodedObject, error) {
	if s.blobs[id] == nil || kind != plumbing.BlobObject && kind != plumbing.AnyObject {
		return s.Storage.EncodedObject(kind, id)
	}
	return Object{plumbing.BlobObject, s.blobs[id].Bytes()}.encoded(), nil
}

func (o Object) encoded() plumbing.EncodedObject {
	var encoded plumbing.MemoryObject
	encoded.SetType(o.Type)
	// Writing to memory cannot fail.
	_, _ = encoded.Write(o.Content)
	return &encoded
}
