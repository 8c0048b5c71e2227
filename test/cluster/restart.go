package cluster

import (
	"context"
	"net/http"
)

// RestartServer kills a Server that has no BasicAuth, and starts it again with the same address and storage.
func (c *Cluster) RestartServer(ctx context.Context, server *Server) error {
	server.Kill()
	process, err := c.Run(server.name, server.cmd.Path, nil, server.cmd.Args[1:]...)
	if err != nil {
		return err
	}
	server.Process = process
	return process.await(ctx, answersOK(http.DefaultClient, server.URL+"/-/ready"))
}
