package record

import "slices"

// Memory is what the record keeps of each file and build from its last good reading, so that a
// later failure can be confined. Sources go by api.SourceName. It is immutable, and its lists are sorted.
type Memory struct {
	// Feeds lists each source of objects once.
	Feeds []Feed `json:"feeds,omitempty"`
	// Steering lists the sources that held fleet kinds.
	Steering []string `json:"withFleetKinds,omitempty"`
	// Bases are the kustomizations and plain files that a kustomization uses, or once did.
	Bases []string `json:"bases,omitempty"`
	// Unsure lists the placements whose own errors hid what they select.
	Unsure []string `json:"unsurePlacements,omitempty"`
	// Namespaced gives the scope of the custom kinds that the repository defined.
	Namespaced map[string]bool `json:"namespacedKinds,omitempty"`
}

// Feed is a group of sources from which the same placements took objects.
type Feed struct {
	Placements []string `json:"placements,omitempty"`
	Sources    []string `json:"sources"`
}

// Steered reports whether a source held fleet kinds.
func (m *Memory) Steered(source string) bool { return hasSorted(m.Steering, source) }

// WasBase reports whether a kustomization has used a file.
func (m *Memory) WasBase(file string) bool { return hasSorted(m.Bases, file) }

// WasUnsure reports whether a placement's errors hid what it selects.
func (m *Memory) WasUnsure(placement string) bool { return hasSorted(m.Unsure, placement) }

func hasSorted(list []string, item string) bool {
	_, found := slices.BinarySearch(list, item)
	return found
}
