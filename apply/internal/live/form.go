package live

import (
	"bytes"
	"hash/maphash"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/golang/snappy"
	"github.com/tidwall/gjson"
)

// form is what an object has in common with its twins on other clusters, which is nearly all. It is immutable, and stored once.
type form struct {
	Namespace, Name string
	Generation      int64
	Deleting        bool
	// Shared is set if fields have been set by anything but our applies.
	Shared bool

	// The marks, any of which may be missing.
	Installation, Placement, Hash, Epoch string
	Grant                                int64
	// Batch is set on a temporary object.
	Batch string
	// HoldUntil is the value of object.HoldAnnotation.
	HoldUntil string

	// packed is the JSON with blanks, compressed. It is "" once that has been shed.
	packed string
	// digest stands for that JSON, so that a twin need not be compressed to be recognised.
	digest [2]uint64
}

// blank cannot occur in JSON.
const blank = "\x00"

// personal lists the endings of the keys whose values differ between twins. A wrong guess costs only memory.
var personal = []string{`"uid`, `"resourceVersion`, `"time`, "Time", "Timestamp"}

// withBlanks appends a document to out, less the values that it returns.
func withBlanks(out []byte, doc string) (_ []byte, values string) {
	const betweenKeyAndText = `":"`
	taken := make([]byte, 0, 256)
	for {
		key, rest, found := strings.Cut(doc, betweenKeyAndText)
		if !found {
			return append(out, doc...), string(taken)
		}
		out, doc = append(append(out, key...), betweenKeyAndText...), rest
		for _, ending := range personal {
			if strings.HasSuffix(key, ending) {
				end := max(0, strings.IndexByte(rest, '"'))
				out, taken, doc = append(out, blank...), append(append(taken, rest[:end]...), blank...), rest[end:]
				break
			}
		}
	}
}

// fill undoes withBlanks.
func (f *form) fill(values string) []byte {
	space := scratches.Get().(*scratch)
	defer scratches.Put(space)
	space.packed = append(space.packed[:0], f.packed...)
	// We compressed it ourselves.
	space.text, _ = snappy.Decode(space.text[:cap(space.text)], space.packed)
	doc := make([]byte, 0, len(space.text)+len(values))
	for part := range bytes.SplitSeq(space.text, []byte(blank)) {
		value, rest, _ := strings.Cut(values, blank)
		doc, values = append(append(doc, part...), value...), rest
	}
	return doc
}

type scratch struct{ text, packed []byte }

var scratches = sync.Pool{New: func() any { return &scratch{} }}

// holding returns the form with a document in it, and the values that fill its blanks. The form is nil if the document is not JSON.
func (f form) holding(doc string) (_ *form, values string) {
	space := scratches.Get().(*scratch)
	defer scratches.Put(space)
	space.text, values = withBlanks(space.text[:0], doc)
	f.digest = [2]uint64{maphash.Bytes(contentSeed, space.text), maphash.Bytes(secondSeed, space.text)}
	if twin := f.twin(); twin != nil {
		return twin, values
	} else if !gjson.Valid(doc) {
		return nil, ""
	}
	space.packed = snappy.Encode(space.packed[:cap(space.packed)], space.text)
	return f.shared(space.packed), values
}

var secondSeed = maphash.MakeSeed()

// forms finds, by hash, those that are in use.
var forms = struct {
	sync.Mutex
	byHash map[uint64]weak.Pointer[form]
}{byHash: map[uint64]weak.Pointer[form]{}}

// twin returns the form in use that equals one which has yet to be packed, or nil.
func (f form) twin() *form {
	hash := maphash.Comparable(contentSeed, f)
	forms.Lock()
	twin := forms.byHash[hash].Value()
	forms.Unlock()
	if twin == nil {
		return nil
	} else if f.packed = twin.packed; *twin != f {
		return nil
	}
	return twin
}

func (f form) shared(packed []byte) *form {
	if twin := f.twin(); twin != nil {
		return twin
	}
	hash, kept := maphash.Comparable(contentSeed, f), new(f)
	kept.packed = string(packed)
	// These are parts of the whole document, and would keep it alive.
	for _, text := range []*string{&kept.Namespace, &kept.Name, &kept.Installation, &kept.Placement, &kept.Hash, &kept.Epoch, &kept.Batch, &kept.HoldUntil} {
		*text = strings.Clone(*text)
	}
	forms.Lock()
	defer forms.Unlock()
	forms.byHash[hash] = weak.Make(kept)
	runtime.AddCleanup(kept, forgetForm, hash)
	return kept
}

func forgetForm(hash uint64) {
	forms.Lock()
	defer forms.Unlock()
	if forms.byHash[hash].Value() == nil {
		delete(forms.byHash, hash)
	}
}
