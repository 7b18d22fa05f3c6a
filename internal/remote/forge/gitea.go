package forge

import (
	"context"
	"time"

	"code.gitea.io/sdk/gitea"

	"github.com/fleetwave/fleetwave/internal/model/text"
)

type giteaForge struct {
	client      *gitea.Client
	owner, name string
}

func newGitea(config Config, owner, name string) (*giteaForge, error) {
	// An empty version turns off the client's own probe, which Forgejo's numbering misleads.
	client, err := gitea.NewClient(config.URL, gitea.SetHTTPClient(config.httpClient(config.URL, "token")), gitea.SetGiteaVersion(""))
	return &giteaForge{client, owner, name}, err
}

func (g *giteaForge) with(ctx context.Context) *gitea.Client {
	g.client.SetContext(ctx)
	return g.client
}

// Find reads the list, newest first: Gitea cannot filter it by branch.
func (g *giteaForge) Find(ctx context.Context, branch string, since time.Time) (*Request, error) {
	const clockSkew = time.Hour
	options := gitea.ListPullRequestsOptions{State: gitea.StateAll, ListOptions: gitea.ListOptions{Page: 1, PageSize: 50}}
	for options.Page != 0 {
		found, response, err := g.with(ctx).ListRepoPullRequests(g.owner, g.name, options)
		if err != nil {
			return nil, err
		}
		for _, pr := range found {
			// The label outlives the branch. A fork may use the same name.
			if pr.Head != nil && pr.Base != nil && pr.Head.Name == branch && pr.Head.RepoID == pr.Base.RepoID {
				return g.request(ctx, pr), nil
			}
			if pr.Created != nil && pr.Created.Before(since.Add(-clockSkew)) {
				return nil, nil
			}
		}
		options.Page = response.NextPage
	}
	return nil, nil
}

func (g *giteaForge) request(ctx context.Context, pr *gitea.PullRequest) *Request {
	request := &Request{Number: int(pr.Index), URL: pr.HTMLURL, State: Open}
	switch {
	case pr.HasMerged:
		// A list does not say who merged it.
		if whole, _, err := g.with(ctx).GetPullRequest(g.owner, g.name, pr.Index); err == nil && whole.MergedBy != nil {
			request.By = whole.MergedBy.UserName
		}
		request.State = Merged
	case pr.State == gitea.StateClosed:
		// Only the timeline says who closed it, and a token may lack the right to read that.
		events, _, _ := g.with(ctx).ListIssueTimeline(g.owner, g.name, pr.Index, gitea.ListIssueCommentOptions{})
		for _, event := range events {
			if event.Type == "close" && event.Poster != nil {
				request.By = event.Poster.UserName
			}
		}
		request.State = Closed
	}
	return request
}

func (g *giteaForge) Open(ctx context.Context, p Proposal) (*Request, error) {
	created, _, err := g.with(ctx).CreatePullRequest(g.owner, g.name, gitea.CreatePullRequestOption{Head: p.Branch, Base: p.Base, Title: p.Title, Body: p.Body})
	if err != nil {
		return nil, err
	}
	return g.request(ctx, created), nil
}

func (g *giteaForge) Close(ctx context.Context, number int, comment string) error {
	_, _, err := g.with(ctx).EditPullRequest(g.owner, g.name, int64(number), gitea.EditPullRequestOption{State: new(gitea.StateClosed)})
	if err == nil {
		_, _, err = g.with(ctx).CreateIssueComment(g.owner, g.name, int64(number), gitea.CreateIssueCommentOption{Body: comment})
	}
	return err
}

func (g *giteaForge) Reviewers(ctx context.Context, number int) ([]string, error) {
	const pageSize = 50
	approves := verdicts{}
	for page := 1; ; page++ {
		reviews, _, err := g.with(ctx).ListPullReviews(g.owner, g.name, int64(number),
			gitea.ListPullReviewsOptions{ListOptions: gitea.ListOptions{Page: page, PageSize: pageSize}})
		if err != nil || len(reviews) == 0 {
			return approves.approvers(), err
		}
		for _, review := range reviews {
			if review.Reviewer != nil && (review.State == gitea.ReviewStateApproved || review.State == gitea.ReviewStateRequestChanges) {
				approves[review.Reviewer.UserName] = review.State == gitea.ReviewStateApproved && !review.Dismissed
			}
		}
	}
}

func (g *giteaForge) SetStatus(ctx context.Context, s Status) error {
	_, _, err := g.with(ctx).CreateStatus(g.owner, g.name, s.Commit, gitea.CreateStatusOption{
		State: gitea.StatusState(s.Result), Context: s.Name, Description: text.Clip(s.Description, longestDescription),
	})
	return err
}
