package api

func (t table) workspaceRoutes() {}
