package yamldoc

import (
	"encoding/json"
	"errors"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// DecodeOwn is ReadOwn, into a value.
func DecodeOwn(data []byte, into any) error {
	converted, err := ReadOwn(data)
	if err != nil {
		return err
	}
	return json.Unmarshal(converted, into)
}

// ReadOwn returns as JSON a mapping that FromJSON wrote, whatever its size. One
// that a person has edited since is read as a user's file is, limits included.
func ReadOwn(data []byte) ([]byte, error) {
	if converted, ok := ToJSON(data); ok {
		return converted, nil
	}
	docs, errs := Parse(data)
	switch {
	case len(errs) > 0:
		return nil, errs[0]
	case len(docs) == 0:
		return nil, errors.New("the file is empty")
	case len(docs) > 1:
		return nil, errors.New("it should hold one document")
	}
	return object.Encode(docs[0].Value), nil
}
