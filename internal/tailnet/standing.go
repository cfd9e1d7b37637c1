package tailnet

import "context"

// Standing says whether the tailnet lets a registered device in.
type Standing struct {
	AwaitsApproval bool
	// SignCommand is set while Tailnet Lock locks the device out, and ends that.
	SignCommand string
}

// StandingOf returns the zero Standing for a device that is gone.
func (c *Client) StandingOf(ctx context.Context, id string) (standing Standing, err error) {
	device, err := c.device(ctx, id)
	if device == nil {
		return standing, err
	}
	if standing.AwaitsApproval = !device.Authorized; device.TailnetLockError != "" {
		standing.SignCommand = "tailscale lock sign " + device.NodeKey + " " + device.TailnetLockKey
	}
	return standing, nil
}
