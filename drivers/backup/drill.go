package backup

import (
	"context"
	"encoding/json"
	"io"
)

// Drill says that a backup has been opened with a recipient's key. A machine that
// cannot reach the cluster's log leaves it beside the backups, for the daemon to find.
type Drill struct {
	ID        string `json:"id"`
	Recipient string `json:"recipient"`
	By        string `json:"by"`
}

func (d *Destination) drillName() string { return d.cluster + ".opened.json" }

// PutDrill takes the place of any earlier one.
func (d *Destination) PutDrill(ctx context.Context, drill Drill) error {
	content, err := json.Marshal(drill)
	if err != nil {
		return err
	}
	return putBytes(ctx, d.to, d.drillName(), content)
}

// LastDrill returns the latest, if there is one that can be read.
func (d *Destination) LastDrill(ctx context.Context) (drill Drill, found bool) {
	content, err := d.to.get(ctx, d.drillName())
	if err != nil {
		return Drill{}, false
	}
	defer content.Close()
	err = json.NewDecoder(io.LimitReader(content, 1<<10)).Decode(&drill)
	return drill, err == nil && d.owns(drill.ID)
}
