package gatewayroute

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// KeyChanges, beside KeyReport, holds what has changed since that was written, as JSON.
// So one more device does not cost both sides the packing of thousands.
const KeyChanges = "changes.json"

type storedChanges struct {
	// Base is the digest of KeyReport's value. The changes count only beside that very value.
	Base string `json:"base"`
	Changes
}

// A Reader follows one replica's ConfigMap, and unpacks KeyReport only when that has changed.
type Reader struct {
	digest string
	last   Report
}

// Read returns the Report in a ConfigMap, which may have Later changes. It is zero until the replica has written one.
func (r *Reader) Read(cm *corev1.ConfigMap) (report Report, err error) {
	sum := digest(cm.BinaryData[KeyReport])
	if report = r.last; sum != r.digest {
		report, err = unpack(cm, func(decoder *json.Decoder, report *Report) error { return decoder.Decode(report) })
	}
	var stored storedChanges
	if text := cm.BinaryData[KeyChanges]; len(text) > 0 && err == nil {
		if err = json.Unmarshal(text, &stored); err != nil {
			err = fmt.Errorf("key %s of ConfigMap %s/%s: %w", KeyChanges, cm.Namespace, cm.Name, err)
		}
	}
	if report.Later = stored.Changes; stored.Base != sum {
		report.Later = Changes{}
	}
	if *r = (Reader{sum, report}); err != nil {
		*r = Reader{}
	}
	return r.last, err
}

// SameBase reports whether two Readers last found the same value for KeyReport.
func (r *Reader) SameBase(other Reader) bool { return r.digest == other.digest }

// Patch returns the values with which the ConfigMap holds a Report that differs by some
// changes from the one that was last read. Nil removes a key. inParts allows KeyChanges.
func (r *Reader) Patch(report Report, changes Changes, inParts bool) (map[string][]byte, error) {
	// Each write repeats all changes since KeyReport was written, so a small report is always written whole.
	const routesPerChange = 32
	all := r.last.With(changes).Later
	if inParts && r.digest != "" && r.last.SameHead(report) && all.Len() <= len(r.last.Routes)/routesPerChange {
		text, err := json.Marshal(storedChanges{r.digest, all})
		return map[string][]byte{KeyChanges: text}, err
	}
	packed, err := report.Encode()
	return map[string][]byte{KeyReport: packed, KeyChanges: nil}, err
}
