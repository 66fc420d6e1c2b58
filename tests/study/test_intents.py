import pytest

from runs.study.offline.intents import address_in, intent_of, named_in, subject_of


@pytest.mark.parametrize(
    ("prompt", "intent"),
    [
        ("Could you quiz me on agents?", "interview"),
        ("给我来一场模拟面试", "interview"),
        ("How am I doing?", "report"),
        ("查看我的成绩单", "report"),
        ("Please send my report card to a@example.com", "email"),
        ("把成绩单发给 a@example.com", "email"),
        ("Publish my note “Report card tips”", "publish"),
        ("发布我的一篇笔记", "publish"),
        ("发布我的笔记“如何发送报告”", "publish"),
        ("publish it", "publish"),
        ("Publish!", "publish"),
        ("Hi coach, would you publish Sourdough?", "publish"),
        ("I just wrote a note. Please publish it", "publish"),
        ("I’d like you to share my note", "publish"),
        ("How do I publish my new note?", "publish"),
        ("Make my note public", "publish"),
        ("帮我发布一下", "publish"),
        ("把它发布出去", "publish"),
        ("Thanks. Now export my notes", "export"),
        ("How do clients subscribe and publish events?", "question"),
        ("Save a weak point: import and export", "remember"),
        ("export my notes", "export"),
        ("导出我的笔记", "export"),
        ("Save a weak point: jitter", "remember"),
        ("保存薄弱点：背压", "remember"),
        ("How does publish/subscribe work?", "question"),
        ("What should a progress report contain?", "question"),
        ("什么是发布订阅？", "question"),
    ],
)
def test_a_prompt_is_recognised_by_its_keywords(prompt, intent):
    assert intent_of(prompt) == intent


def test_names_subjects_and_addresses_are_read_from_the_prompt():
    assert named_in("Interview me on go modules", ["Go", "Go modules", "View"]) == "Go modules"
    assert named_in("Interview me", ["View"]) is None
    assert subject_of("Quiz me about back pressure, 2 questions") == "back pressure"
    assert subject_of("发布笔记《面包》") == "面包"
    assert address_in("发给a.b@example.com。") == "a.b@example.com"
