package forge

import (
	"context"
	"strings"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/fleetwave/fleetwave/internal/model/text"
)

type gitLab struct {
	client  *gitlab.Client
	project string
}

func newGitLab(config Config) (*gitLab, error) {
	// Retrying inside the client could open a request twice.
	client, err := gitlab.NewClient("", gitlab.WithBaseURL(config.URL), gitlab.WithHTTPClient(config.httpClient(config.URL, "Bearer")), gitlab.WithoutRetries())
	return &gitLab{client, config.Project}, err
}

func (g *gitLab) Find(ctx context.Context, branch string, _ time.Time) (*Request, error) {
	options := &gitlab.ListProjectMergeRequestsOptions{SourceBranch: &branch, ListOptions: gitlab.ListOptions{Page: 1, PerPage: 100}}
	for options.Page != 0 {
		found, response, err := g.client.MergeRequests.ListProjectMergeRequests(g.project, options, gitlab.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		for _, mr := range found {
			// A fork may use the same branch name.
			if mr.SourceProjectID == mr.TargetProjectID {
				return gitLabRequest(mr), nil
			}
		}
		options.Page = response.NextPage
	}
	return nil, nil
}

func gitLabRequest(mr *gitlab.BasicMergeRequest) *Request {
	request := &Request{Number: int(mr.IID), URL: mr.WebURL, State: Open}
	var by *gitlab.BasicUser
	switch mr.State {
	case "merged":
		request.State, by = Merged, mr.MergeUser
	case "closed":
		request.State, by = Closed, mr.ClosedBy
	}
	if by != nil {
		request.By = by.Username
	}
	return request
}

func (g *gitLab) Open(ctx context.Context, p Proposal) (*Request, error) {
	created, _, err := g.client.MergeRequests.CreateMergeRequest(g.project, &gitlab.CreateMergeRequestOptions{
		Title: &p.Title, Description: &p.Body, SourceBranch: &p.Branch, TargetBranch: &p.Base,
	}, gitlab.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	return gitLabRequest(&created.BasicMergeRequest), nil
}

func (g *gitLab) Close(ctx context.Context, number int, comment string) error {
	_, _, err := g.client.MergeRequests.UpdateMergeRequest(g.project, int64(number),
		&gitlab.UpdateMergeRequestOptions{StateEvent: new("close")}, gitlab.WithContext(ctx))
	if err == nil {
		_, _, err = g.client.Notes.CreateMergeRequestNote(g.project, int64(number),
			&gitlab.CreateMergeRequestNoteOptions{Body: &comment}, gitlab.WithContext(ctx))
	}
	return err
}

func (g *gitLab) Reviewers(ctx context.Context, number int) ([]string, error) {
	approvals, _, err := g.client.MergeRequestApprovals.GetConfiguration(g.project, int64(number), gitlab.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	approves := verdicts{}
	for _, approver := range approvals.ApprovedBy {
		if approver.User != nil {
			approves[approver.User.Username] = true
		}
	}
	return approves.approvers(), nil
}

func (g *gitLab) SetStatus(ctx context.Context, s Status) error {
	state := map[Result]gitlab.BuildStateValue{Pending: gitlab.Pending, Success: gitlab.Success, Failure: gitlab.Failed}[s.Result]
	_, _, err := g.client.Commits.SetCommitStatus(g.project, s.Commit, &gitlab.SetCommitStatusOptions{
		State: state, Name: &s.Name, Description: new(text.Clip(s.Description, longestDescription)),
	}, gitlab.WithContext(ctx))
	// GitLab refuses a status that is in that state already.
	if err != nil && strings.Contains(err.Error(), "Cannot transition status") {
		return nil
	}
	return err
}
