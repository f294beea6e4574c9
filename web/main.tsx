import { render } from "preact";
import { App } from "./app.tsx";
import { followSignInLinks } from "./lib/session.ts";

followSignInLinks();
render(<App />, document.body);
