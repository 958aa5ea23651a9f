// XMLHttpRequest, because fetch does not tell how much of a body has gone.
import { $, complain, redraw, toast } from "./console.js";

const form = $("#upload"), picker = $("#upload [type=file]"), sent = $("#upload progress");

picker.addEventListener("change", () => {
  const [file] = picker.files;
  picker.value = "";
  if (!file) return;
  if (file.size > form.dataset.limit) return toast(`${file.name} is over the limit.`, { bad: true });
  const given = [...new FormData(form), ["name", file.name]].filter(([, value]) => value);
  const request = new XMLHttpRequest();
  request.open("POST", `/api/upload?${new URLSearchParams(given)}`);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => (sent.value = loaded / (total || 1));
  request.onloadend = () => {
    sent.hidden = true;
    picker.disabled = false;
    if (request.status === 202) redraw().catch(complain);
    else toast(request.response?.detail ?? "The file could not be sent.", { bad: true });
  };
  Object.assign(sent, { hidden: false, value: 0 });
  picker.disabled = true;
  request.send(file);
});
form.addEventListener("submit", (event) => event.preventDefault());
