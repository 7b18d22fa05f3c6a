package record

import "testing"

func TestClustersThatAreAlikeShareAStatusWhichACloneCannotChange(t *testing.T) {
	p := &Placement{}
	for _, b := range [][2]string{{"a", "alike"}, {"b", "alike"}, {"c", "other"}} {
		p.Status.Bindings = append(p.Status.Bindings, &Binding{b[0], &BindingStatus{Message: b[1], Inventory: []int{0}}})
	}
	p.ShareBindings(nil)
	if a := p.Binding("a").BindingStatus; a != p.Binding("b").BindingStatus || p.Binding("c").Message != "other" {
		t.Fatalf("got %+v, %+v and %+v", a, p.Binding("b"), p.Binding("c"))
	}
	next := p.Clone()
	next.Binding("a").Message, next.Binding("a").Inventory[0] = "changed", 1
	next.ShareBindings(p)
	if b := next.Binding("b"); b != p.Binding("b") || b.Message != "alike" || b.Inventory[0] != 0 || next.Binding("a").Message != "changed" {
		t.Errorf("got %+v beside %+v", b.BindingStatus, next.Binding("a").BindingStatus)
	}
}
