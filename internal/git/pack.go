package git

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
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
