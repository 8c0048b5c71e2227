// Package rotation takes one NodeRotation through its phases:
//
//	Pending → (Waiting) → (Surging) → Draining → Retiring → Recovering → Succeeded
//
// Each phase is a method of step, in the file of its name. A step reads the ledger, the rotation and the
// node from the API server, and records its intent before it acts. So it can be run twice, even by two
// controllers at once.
//
// A step never sleeps. A method whose name begins with await does what can be done now, arranges for a
// later step, and says whether, or for what, the rotation is still waiting.
//
// A phase stops the rotation short by returning a stopError. The next step undoes the rotation's marks
// (undo.go, takingback.go), and later ones give its budget back (finished.go).
package rotation
