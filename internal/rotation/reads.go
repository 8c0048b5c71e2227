package rotation

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// read gets the ledger, the rotation and its node from the API server.
//
// Their order matters only if the rotation is changing: the node and its pods must be no older than the
// rotation's last write. So they are read side by side, and again in order if the rotation turns out to have changed.
func (s *step) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, guard.RequestTimeout)
	defer cancel()
	expected := s.memory.rotation
	if expected == nil {
		if err := s.readLedger(ctx); err != nil {
			return err
		}
		return s.readInOrder(ctx)
	}
	if err := s.readSideBySide(ctx, expected); err != nil {
		return err
	}
	if s.rotation != nil && s.rotation.ResourceVersion == expected.ResourceVersion {
		return nil
	}
	s.rotation = nil
	s.node = nil
	s.nodeRecord = nil
	s.podsOnNode = nil
	s.rules = nil
	s.rulesError = nil
	return s.readInOrder(ctx)
}

// readSideBySide also reads what the expected phase is going to need. If that fails, the phase finds out.
func (s *step) readSideBySide(ctx context.Context, expected *v1alpha1.NodeRotation) error {
	reads := []func() error{
		func() error { return s.readLedger(ctx) },
		func() error { return s.readRotation(ctx) },
		func() error { return s.readNode(ctx, expected.Spec.NodeName, expected.Spec.NodeUID) },
	}
	status := &expected.Status
	runsPhase := status.Phase != "" && !status.Phase.Final() && status.Stopping == ""
	if runsPhase {
		reads = append(reads, func() error {
			_ = s.ensureRules(ctx)
			return nil
		})
	}
	if runsPhase && status.Phase != v1alpha1.PhaseRecovering && status.RetireRequestedAt == nil {
		reads = append(reads, func() error {
			_ = s.ensurePods(ctx, expected.Spec.NodeName)
			return nil
		})
	}
	return parallel.Do(ctx, reads...)
}

// readInOrder follows the read of the ledger. A grant is claimed only after its NodeRotation has been
// created, so in this order a claimed grant with no NodeRotation proves that someone deleted it.
func (s *step) readInOrder(ctx context.Context) error {
	if err := s.readRotation(ctx); err != nil {
		return err
	}
	name, uid := s.identifyNode()
	if name == "" || s.awaitsCreation() {
		return nil
	}
	return s.readNode(ctx, name, uid)
}

// awaitsCreation reports whether there is a new grant, and no NodeRotation for it yet.
func (s *step) awaitsCreation() bool {
	return s.rotation == nil && s.grant != nil && s.grant.ClaimedBy == ""
}

func (s *step) readLedger(ctx context.Context) error {
	latest, err := s.Ledger.Get(ctx)
	if err != nil {
		return err
	}
	s.ledgerAsRead = latest
	s.grant = latest.Grant(s.name)
	return nil
}

func (s *step) readRotation(ctx context.Context) error {
	rotation := &v1alpha1.NodeRotation{}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: s.name}, rotation); err != nil {
		return client.IgnoreNotFound(err)
	}
	s.rotation = rotation
	s.savedStatus = rotation.Status.DeepCopy()
	return nil
}

func (s *step) readNode(ctx context.Context, name string, uid types.UID) error {
	node := &corev1.Node{}
	if err := s.Client.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return client.IgnoreNotFound(err)
	}
	// A replacement may have the same name.
	if node.UID == uid {
		s.node = node
		s.makeNodeRecord()
	}
	return nil
}

// makeNodeRecord takes the node's drift from the cache, since the Node object doesn't show it.
func (s *step) makeNodeRecord() {
	s.nodeRecord = snapshot.NewNode(s.node)
	s.View.Read(func(snap *snapshot.Snapshot) { s.nodeRecord.Drift = snap.DriftOf(s.nodeRecord) })
}

// ensureRules asks for the rules once in a step.
func (s *step) ensureRules(ctx context.Context) error {
	if s.rules == nil && s.rulesError == nil {
		s.rules, s.rulesError = s.Guard.Rules(ctx)
	}
	return s.rulesError
}

// ensurePods lists the node's pods, unless this step has done so.
func (s *step) ensurePods(ctx context.Context, nodeName string) (err error) {
	if s.podsOnNode == nil {
		s.podsOnNode, err = drain.ListPods(ctx, s.Client, nodeName)
	}
	return err
}

// identifyNode goes by the NodeRotation, else by the grant, else by the rotation's label on a node.
func (s *step) identifyNode() (name string, uid types.UID) {
	if s.rotation != nil {
		return s.rotation.Spec.NodeName, s.rotation.Spec.NodeUID
	}
	if s.grant != nil {
		return s.grant.Node, s.grant.NodeUID
	}
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, node := range snap.Nodes {
			if node.Rotation == s.name {
				name = node.Name
				uid = node.UID
			}
		}
	})
	return name, uid
}
