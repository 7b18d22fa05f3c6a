package git

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"io"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/memory"
	"github.com/golang/snappy"
	"github.com/klauspost/compress/zlib"
)

// pack returns the draft's objects as a packfile, without deltas.
func (d *Draft) pack() []byte {
	out := bytes.NewBuffer(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(d.objects))))
	deflate, _ := zlib.NewWriterLevel(out, zlib.BestSpeed)
	for o := range d.Objects {
		// The size starts beside the type, and goes on seven bits at a time.
		size := len(o.Content)
		next := byte(o.Type)<<4 | byte(size&0x0f)
		for size >>= 4; size > 0; size >>= 7 {
			out.WriteByte(next | 0x80)
			next = byte(size & 0x7f)
		}
		out.WriteByte(next)
		// Writing to memory cannot fail.
		deflate.Reset(out)
		_, _ = deflate.Write(o.Content)
		_ = deflate.Close()
	}
	sum := sha1.Sum(out.Bytes())
	return append(out.Bytes(), sum[:]...)
}

// hashOf is for objects that are ours or already stored. go-git's hash also looks for collision attacks, and is several times slower.
func hashOf(kind plumbing.ObjectType, content []byte) (id plumbing.Hash) {
	sum := sha1.New()
	sum.Write(append(strconv.AppendInt([]byte(kind.String()+" "), int64(len(content)), 10), 0))
	sum.Write(content)
	sum.Sum(id[:0])
	return id
}

// packedStore keeps objects in memory, with blobs compressed. A large fleet's record is hundreds of megabytes of much the same text.
type packedStore struct {
	*memory.Storage
	blobs map[plumbing.Hash][]byte
}

func newPackedStore() packedStore {
	return packedStore{memory.NewStorage(), map[plumbing.Hash][]byte{}}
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
	content := make([]byte, o.Size())
	_, err = io.ReadFull(reader, content)
	id := hashOf(plumbing.BlobObject, content)
	s.blobs[id] = bytes.Clone(snappy.Encode(nil, content))
	return id, err
}

func (s packedStore) EncodedObject(kind plumbing.ObjectType, id plumbing.Hash) (plumbing.EncodedObject, error) {
	if s.blobs[id] == nil || kind != plumbing.BlobObject && kind != plumbing.AnyObject {
		return s.Storage.EncodedObject(kind, id)
	}
	content, err := snappy.Decode(nil, s.blobs[id])
	return Object{plumbing.BlobObject, content}.encoded(), err
}

func (o Object) encoded() plumbing.EncodedObject {
	var encoded plumbing.MemoryObject
	encoded.SetType(o.Type)
	// Writing to memory cannot fail.
	_, _ = encoded.Write(o.Content)
	return &encoded
}
