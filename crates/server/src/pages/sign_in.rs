//! Signing in: the token is typed once, and the browser keeps a cookie in its place.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;

use super::{Page, link};
use crate::auth::SESSION_LIFE;
use crate::error::ApiError;
use crate::shared::Shared;

pub(super) fn routes() -> Router<Shared> {
    Router::new()
        .route("/cluster/sign-in", get(ask).post(sign_in))
        .route("/cluster/sign-out", post(sign_out))
}

pub(super) fn redirect(next: &str) -> Response {
    Redirect::to(&link("/cluster/sign-in", &[("next", next)])).into_response()
}

#[derive(Default, Deserialize, Template)]
#[serde(default)]
#[template(path = "sign_in.html")]
struct SignIn {
    token: String,
    next: String,
    #[serde(skip)]
    refused: bool,
}

async fn ask(Query(form): Query<SignIn>) -> Page {
    Page::bare("Sign in").with("sign-in", "", form)
}

async fn sign_in(
    State(shared): State<Shared>,
    Form(form): Form<SignIn>,
) -> Result<Response, ApiError> {
    let Some(session) = shared.credentials.sign_in(&form.token).await? else {
        let again = ask(Query(SignIn { refused: true, ..form })).await;
        return Ok((StatusCode::FORBIDDEN, again).into_response());
    };
    // Only to a page of ours, so that a link cannot send somebody on to another site.
    let is_ours =
        form.next.starts_with("/cluster") && form.next.bytes().all(|byte| byte.is_ascii_graphic());
    Ok(with_session(
        &shared,
        &session,
        SESSION_LIFE / 1000,
        if is_ours { &form.next } else { "/cluster" },
    ))
}

async fn sign_out(State(shared): State<Shared>, headers: HeaderMap) -> Result<Response, ApiError> {
    shared.credentials.sign_out(&headers).await?;
    Ok(with_session(&shared, "", 0, "/cluster/sign-in"))
}

fn with_session(shared: &Shared, value: &str, seconds: u64, next: &str) -> Response {
    let secure = if shared.url.starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!(
        "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
        shared.credentials.session_cookie
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
