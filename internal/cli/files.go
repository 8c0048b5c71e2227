package cli

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/internal/manifest"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
	"github.com/ebbtide-dev/ebbtide/internal/validate"
)

// loadFiles puts the objects in paths into s. It refuses what the API server would refuse of our kinds.
func (e *env) loadFiles(s *snapshot.Snapshot, paths []string) (sawNodes bool, err error) {
	now := e.now()
	err = manifest.Read(paths, e.in, func(d manifest.Document) error {
		if err := refusal(validate.Schema(d)); err != nil {
			return err
		}
		decoded, err := manifest.Decode(d)
		if object, ok := decoded.(policy.Object); ok {
			_, isNode := object.(*corev1.Node)
			sawNodes = sawNodes || isNode
			s.Put(object, now)
		}
		return err
	})
	return sawNodes, err
}

// refusal gives the first of the findings as an error, or nil.
func refusal(findings []validate.Finding) error {
	if len(findings) == 0 {
		return nil
	}
	f := findings[0]
	message := f.Message
	if len(findings) > 1 {
		message += fmt.Sprintf(" (and %d more: ebbtide validate lists all)", len(findings)-1)
	}
	if f.Field != "" {
		message = f.Field + ": " + message
	}
	return &manifest.Error{File: f.File, Line: f.Line, Err: errors.New(f.Object + ": " + message)}
}
