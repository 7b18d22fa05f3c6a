package git

import (
	"encoding/binary"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// Ending is what some files have in common, after their first lines. They share it in memory, and in a pack.
type Ending struct{ text []byte }

// NewEnding keeps the text, which must not be changed.
func NewEnding(text []byte) *Ending { return &Ending{text} }

// After returns the content of a file that has the ending. It keeps the beginning, which must not be changed.
func (e *Ending) After(beginning []byte) *Content {
	return &Content{kind: plumbing.BlobObject, id: hashOf(plumbing.BlobObject, beginning, e.text), beginning: beginning, ending: e}
}

// appendDelta appends git's instructions for making a file from another with the same ending.
func (c *Content) appendDelta(delta []byte, base *Content) []byte {
	const longestInsertion, longestCopy, copyWithAllBytes = 0x7f, 0xffff, 0xbf
	shared := len(c.ending.text)
	delta = binary.AppendUvarint(binary.AppendUvarint(delta, uint64(len(base.beginning)+shared)), uint64(len(c.beginning)+shared))
	for part := range slices.Chunk(c.beginning, longestInsertion) {
		delta = append(append(delta, byte(len(part))), part...)
	}
	for done := 0; done < shared; done += longestCopy {
		delta = binary.LittleEndian.AppendUint32(append(delta, copyWithAllBytes), uint32(len(base.beginning)+done))
		delta = binary.LittleEndian.AppendUint16(delta, uint16(min(shared-done, longestCopy)))
	}
	return delta
}
