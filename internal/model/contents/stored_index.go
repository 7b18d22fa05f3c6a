package contents

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/yamldoc"
)

// indexPartSize is where an index goes on in another file, so that a forge can show each.
const indexPartSize = 1_000_000

// index describes a content by its objects' hashes. Each of its files has this
// shape, and the whole is their lists joined.
type index struct {
	// Parts is in the first file only. It counts the files, if there are several.
	Parts int `json:"parts,omitempty"`
	header
	// Groups are the sets of variants that entries refer to.
	Groups  [][]string `json:"groups,omitempty"`
	Objects []entry    `json:"objects,omitempty"`
}

// entry is one distinct object, and who gets it. Of the note's variant, Chart and Group, at most one is set.
type entry struct {
	// Object is only for people to read.
	Object string `json:"object"`
	Hash   string `json:"hash"`
	note
	// Chart stands for all the variants of that chart.
	Chart string `json:"chart,omitempty"`
	// Group stands for the variants of that group. The first is 1.
	Group int `json:"group,omitempty"`
	// Rank orders the objects that have the same key and audience. The content's digest depends on that order.
	Rank int `json:"rank,omitempty"`
}

// Index returns the files that describe the content, given its objects' own files.
// It fails unless they read back as the same content.
func (c *Content) Index() ([][]byte, error) {
	var files [][]byte
	for _, part := range indexOf(c).split() {
		files = append(files, toYAML(part))
	}
	shelf := NewShelf()
	for _, o := range c.Objects {
		shelf.byHash[o.Hash] = o
	}
	again, err := shelf.ReadIndex(func(part int) []byte { return files[part] })
	if err != nil {
		return nil, fmt.Errorf("the index would not read back: %w", err)
	}
	if again.Digest() != c.Digest() {
		return nil, errors.New("the index would read back as other content")
	}
	return files, nil
}

func indexOf(c *Content) *index {
	type gathered struct {
		entry
		ofChart bool
	}
	var order []gathered
	variants, ranks := map[gathered][]string{}, map[Place]int{}
	var name string
	for i, o := range c.Objects {
		if i == 0 || c.Objects[i-1].Key != o.Key {
			name = o.Key.String()
			clear(ranks)
		}
		at := Place{Key: o.Key, Audience: o.Audience}
		g := gathered{entry{Object: name, Hash: o.Hash, note: noteOf(o), Rank: ranks[at]}, o.Audience.Variant != ""}
		g.Variant = ""
		ranks[at]++
		if variants[g] == nil {
			order = append(order, g)
		}
		variants[g] = append(variants[g], o.Audience.Variant)
	}
	ix := &index{header: c.header()}
	for _, g := range order {
		ix.add(g.entry, variants[g])
	}
	return ix
}

// add appends an entry, with the shortest description of its variants.
func (ix *index) add(e entry, variants []string) {
	chart := slices.IndexFunc(ix.Charts, func(c api.ChartVariants) bool { return slices.Equal(c.Rendered, variants) })
	switch {
	case len(variants) == 1:
		e.Variant = variants[0]
	case chart >= 0 && slices.Equal(ix.rendered(ix.Charts[chart].Name), variants):
		e.Chart = ix.Charts[chart].Name
	default:
		e.Group = 1 + slices.IndexFunc(ix.Groups, func(group []string) bool { return slices.Equal(group, variants) })
		if e.Group == 0 {
			ix.Groups = append(ix.Groups, variants)
			e.Group = len(ix.Groups)
		}
	}
	ix.Objects = append(ix.Objects, e)
}

// variantsOf undoes add. It returns nil for a chart or a group that the index lacks.
func (ix *index) variantsOf(e entry) []string {
	switch {
	case e.Chart != "":
		return ix.rendered(e.Chart)
	case e.Group == 0:
		return []string{e.Variant}
	case e.Group > 0 && e.Group <= len(ix.Groups):
		return ix.Groups[e.Group-1]
	}
	return nil
}

func (ix *index) rendered(chart string) []string {
	if i := slices.IndexFunc(ix.Charts, func(c api.ChartVariants) bool { return c.Name == chart }); i >= 0 {
		return ix.Charts[i].Rendered
	}
	return nil
}

// split deals the index's lists out over parts of at most indexPartSize. An item that is larger has a part to itself.
func (ix *index) split() []*index {
	// The names of the lists need room too.
	const room = indexPartSize - 100
	parts, used := []*index{{}}, 0
	partFor := func(item any) *index {
		size := len(toYAML([]any{item}))
		if used > 0 && used+size > room {
			parts, used = append(parts, &index{}), 0
		}
		used += size
		return parts[len(parts)-1]
	}
	for _, o := range ix.Overrides {
		part := partFor(o)
		part.Overrides = append(part.Overrides, o)
	}
	for _, chart := range ix.Charts {
		part := partFor(chart)
		part.Charts = append(part.Charts, chart)
	}
	for _, set := range ix.Values {
		part := partFor(set)
		part.Values = append(part.Values, set)
	}
	for _, group := range ix.Groups {
		part := partFor(group)
		part.Groups = append(part.Groups, group)
	}
	for _, e := range ix.Objects {
		part := partFor(e)
		part.Objects = append(part.Objects, e)
	}
	if len(parts) > 1 {
		parts[0].Parts = len(parts)
	}
	return parts
}

// ReadIndex reads what Content.Index wrote, whose objects must be on the shelf. file returns each part, from 0.
func (s *Shelf) ReadIndex(file func(part int) []byte) (*Content, error) {
	ix, err := joinIndex(file)
	if err != nil {
		return nil, err
	}
	// Sorting the content keeps this order among objects of the same key and audience.
	slices.SortStableFunc(ix.Objects, func(a, b entry) int { return cmp.Compare(a.Rank, b.Rank) })
	var objects []*object.Object
	for _, e := range ix.Objects {
		if s.byHash[e.Hash] == nil {
			return nil, fmt.Errorf("no file holds %s with the hash %s, so one was changed or removed", e.Object, e.Hash)
		}
		variants := ix.variantsOf(e)
		if variants == nil {
			return nil, fmt.Errorf("%s names a chart or a group that is not listed", e.Object)
		}
		for _, variant := range variants {
			e.Variant = variant
			objects = append(objects, s.object(e.Hash, e.note))
		}
	}
	return ix.content(objects), nil
}

func joinIndex(file func(part int) []byte) (*index, error) {
	var whole index
	if err := yamldoc.DecodeOwn(file(0), &whole); err != nil {
		return nil, err
	}
	for i := 1; i < whole.Parts; i++ {
		var part index
		if err := yamldoc.DecodeOwn(file(i), &part); err != nil {
			return nil, fmt.Errorf("part %d: %w", i+1, err)
		}
		whole.Overrides = append(whole.Overrides, part.Overrides...)
		whole.Charts = append(whole.Charts, part.Charts...)
		whole.Values = append(whole.Values, part.Values...)
		whole.Groups = append(whole.Groups, part.Groups...)
		whole.Objects = append(whole.Objects, part.Objects...)
	}
	return &whole, nil
}
