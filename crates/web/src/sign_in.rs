//! Signing in: the token is typed once, and the browser keeps a cookie in its place.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;
use warpline_http::{Credentials, Result, Serving};
use warpline_service::{Active, SESSION_LIFE};

use crate::Page;
use crate::address::link;

pub(crate) fn routes() -> Router<Arc<Credentials>> {
    Router::new()
        .route("/cluster/sign-in", get(ask).post(sign_in))
        .route("/cluster/sign-out", post(sign_out))
}

pub(crate) fn redirect(next: &str) -> Response {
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
    State(credentials): State<Arc<Credentials>>,
    Serving(active): Serving,
    Form(form): Form<SignIn>,
) -> Result<Response> {
    let Some(session) = credentials.sign_in(&active, &form.token).await? else {
        let again = ask(Query(SignIn { refused: true, ..form })).await;
        return Ok((StatusCode::FORBIDDEN, again).into_response());
    };
    // Only to a page of ours, so that a link cannot send somebody on to another site.
    let is_ours =
        form.next.starts_with("/cluster") && form.next.bytes().all(|byte| byte.is_ascii_graphic());
    Ok(with_session(
        &credentials,
        &active,
        &session,
        SESSION_LIFE / 1000,
        if is_ours { &form.next } else { "/cluster" },
    ))
}

async fn sign_out(
    State(credentials): State<Arc<Credentials>>,
    Serving(active): Serving,
    headers: HeaderMap,
) -> Result<Response> {
    credentials.sign_out(&active, &headers).await?;
    Ok(with_session(&credentials, &active, "", 0, "/cluster/sign-in"))
}

fn with_session(
    credentials: &Credentials,
    active: &Arc<Active>,
    value: &str,
    seconds: u64,
    next: &str,
) -> Response {
    let secure = if active.url.starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!(
        "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
        credentials.session_cookie
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
