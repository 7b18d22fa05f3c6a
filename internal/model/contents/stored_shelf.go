package contents

import (
	"crypto/sha256"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Shelf reads the stored snapshots of one placement. It parses each distinct
// object once, and all the variants and snapshots that hold it share its memory.
type Shelf struct {
	byText map[[sha256.Size]byte]*object.Object
	byHash map[string]*object.Object
	noted  map[notedHash]*object.Object
}

type notedHash struct {
	hash string
	note note
}

// NewShelf returns an empty shelf.
func NewShelf() *Shelf {
	return &Shelf{
		byText: map[[sha256.Size]byte]*object.Object{},
		byHash: map[string]*object.Object{},
		noted:  map[notedHash]*object.Object{},
	}
}

// Add reads what ObjectFile wrote, and returns the object's hash.
func (s *Shelf) Add(file []byte) (hash string, err error) {
	text := sha256.Sum256(file)
	if known := s.byText[text]; known != nil {
		return known.Hash, nil
	}
	o, err := readObject(file)
	if err != nil {
		return "", err
	}
	if s.byHash[o.Hash] == nil {
		s.byHash[o.Hash] = o
	}
	s.byText[text] = s.byHash[o.Hash]
	return o.Hash, nil
}

// object returns an object that is on the shelf, with a note's attributes.
func (s *Shelf) object(hash string, n note) *object.Object {
	key := notedHash{hash, n}
	if s.noted[key] == nil {
		s.noted[key] = n.on(s.byHash[hash])
	}
	return s.noted[key]
}
